"""The dashboard that compares the workers, and shows their tables."""

from grafana import dashboard, graph, variable
from promql import percentiles, quantile, rate, series, total

WORKER = 'worker=~"$worker"'
CACHE = "table_cache_duration_seconds"


def each_rate(metric: str, *matchers: str) -> str:
    return rate(metric, WORKER, *matchers, by="worker")


def each(metric: str) -> str:
    return total(series(metric, WORKER), by="worker")


POINTS = each_rate("worker_points_total")
BUSY = each_rate("worker_task_duration_seconds_sum")

SHARES = [
    graph(
        "Share of the work",
        "Each worker's part of the terms in all finished tasks. It should follow speed.",
        "percentunit",
        {"{{worker}}": f"{POINTS} / scalar({rate('worker_points_total')})"},
        stacked=True,
    ),
    graph(
        "Speed",
        "Terms for each second of arithmetic. It also depends on group, size and tables.",
        "short",
        {"{{worker}}": f"{POINTS} / {BUSY}"},
    ),
    graph(
        "Load",
        "Time in arithmetic. Small tasks run beside large ones, so it can pass 100%.",
        "percentunit",
        {"{{worker}}": BUSY},
    ),
]

TASKS = [
    graph(
        "Tasks held",
        "Tasks and validations, running or queued. A full worker sends the next elsewhere.",
        "none",
        {"{{worker}}": each("worker_active_tasks")},
    ),
    graph(
        "Task duration, p99",
        "Time in arithmetic, for tasks that succeed.",
        "s",
        {
            "{{worker}}": quantile(
                0.99, "worker_task_duration_seconds", WORKER, by="worker"
            )
        },
    ),
    graph(
        "Failed tasks",
        "Tasks that the backend failed. The worker's log has the cause.",
        "ops",
        {"{{worker}}": each_rate("worker_tasks_total", 'outcome="failed"')},
    ),
    graph(
        "Threads",
        "Each worker's backend and threads, which decide its share.",
        "none",
        {"{{worker}} {{backend}}": series("worker_threads", WORKER)},
        stacked=True,
    ),
]

CLASSES = [
    graph(
        "Running time by class",
        "Time for which jobs of each priority, uploads and table building ran.",
        "short",
        {"{{class}}": rate("worker_running_seconds_total", WORKER, by="class")},
        stacked=True,
    ),
    graph(
        "Waiting time by class",
        "Time for which work waited for threads, or was paused by a higher class.",
        "short",
        {"{{class}}": rate("worker_waiting_seconds_total", WORKER, by="class")},
    ),
    graph(
        "Work in progress by class",
        "Running, paused or queued.",
        "none",
        {"{{class}}": total(series("worker_active_work", WORKER), by="class")},
        stacked=True,
    ),
]

WORK = [
    graph(
        "Work by kind and outcome",
        "Sums, validations, loads and table builds that ended.",
        "ops",
        {
            "{{kind}} {{outcome}}": rate(
                "worker_work_total", WORKER, by="kind, outcome"
            )
            + " > 0"
        },
    ),
    graph(
        "Task memory",
        "What work in progress has reserved, and the least --task-memory among them.",
        "bytes",
        {
            "{{worker}}": each("worker_task_bytes"),
            "limit": f"min({series('worker_task_limit_bytes', WORKER)})",
        },
    ),
    graph(
        "Tasks cut into passes",
        "Tasks that did not fit their part of --task-memory, and so ran more slowly.",
        "ops",
        {"{{worker}}": each_rate("worker_cut_tasks_total")},
    ),
]

TABLES = [
    graph(
        "Warm tasks",
        "Tasks on stored bases that found every table. Others give the same result.",
        "percentunit",
        {
            "{{worker}}": each_rate("table_lookups_total", 'outcome="warm"')
            + " / "
            + each_rate("table_lookups_total")
        },
    ),
    graph(
        "Table memory",
        "The tables that each worker holds, and the least --table-memory among them.",
        "bytes",
        {
            "{{worker}}": each("table_bytes"),
            "limit": f"min({series('table_limit_bytes', WORKER)})",
        },
    ),
    graph(
        "Table columns made",
        "Columns that were built or came from Redis, and tables that failed. "
        "It should fall to zero once the sets in use are warm.",
        "ops",
        {
            "{{source}}": rate("table_loads_total", WORKER, by="source"),
            "failed tables": rate("table_failures_total", WORKER),
        },
    ),
]

BASES = [
    graph(
        "Base memory",
        "The bases that each worker keeps between tasks. They may borrow from tables.",
        "bytes",
        {"{{worker}}": each("worker_base_bytes")},
    ),
    graph(
        "Chunks fetched",
        "A steady rate means one-shot bases, or sets that do not fit --base-memory.",
        "ops",
        {"{{worker}}": each_rate("worker_chunks_loaded_total")},
    ),
]

TABLE_CACHE = [
    graph(
        "Cache calls",
        "The workers' calls to Redis for table columns.",
        "ops",
        {"{{worker}}": each_rate(f"{CACHE}_count")},
    ),
    graph(
        "Cache latency",
        "It delays warming up. No job waits for it.",
        "s",
        percentiles(CACHE, WORKER),
    ),
    graph(
        "Cache faults",
        "Redis was unavailable or full, or held a damaged column. Workers build instead.",
        "ops",
        {"{{fault}}": rate("table_cache_faults_total", WORKER, by="fault")},
    ),
]

WORKERS = dashboard(
    "workers",
    "Bucketworks workers and tables",
    "Which worker is slow, full or cold?",
    [
        variable("namespace", "bucketworks_worker_threads"),
        variable("worker", series("worker_threads")),
    ],
    [
        ("Workers", [SHARES, TASKS]),
        ("Classes of work", [CLASSES, WORK]),
        ("Tables and bases", [TABLES, BASES]),
        ("Table cache", [TABLE_CACHE]),
    ],
)
