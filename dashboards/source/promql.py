"""PromQL over the metrics of the chosen clusters."""


def series(metric: str, *matchers: str) -> str:
    selector = ", ".join(['namespace=~"$namespace"', *matchers])
    return f"bucketworks_{metric}{{{selector}}}"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})" if by else f"sum({query})"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    return total(f"rate({series(metric, *matchers)}[$__rate_interval])", by)


def quantile(share: float, histogram: str, *matchers: str, by: str = "") -> str:
    buckets = rate(f"{histogram}_bucket", *matchers, by=f"le, {by}" if by else "le")
    return f"histogram_quantile({share}, {buckets})"


def percentiles(histogram: str, *matchers: str) -> dict[str, str]:
    return {f"p{n}": quantile(n / 100, histogram, *matchers) for n in (50, 90, 99)}
