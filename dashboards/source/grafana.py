"""The part of Grafana's dashboard model that the dashboards use, and its layout."""

from collections.abc import Mapping, Sequence
from typing import Any

Json = dict[str, Any]
# Each query's legend, and its PromQL.
Queries = Mapping[str, str]
# A heading, and lines of panels that share the width equally.
Section = tuple[str, Sequence[Sequence[Json]]]

COLUMNS = 24
HEIGHTS = {"stat": 4, "timeseries": 8}
SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def panel(kind: str, title: str, description: str, queries: Queries) -> Json:
    instant = kind == "stat"
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": [
            {
                "refId": chr(ord("A") + index),
                "expr": query,
                "legendFormat": legend,
                "instant": instant,
                "range": not instant,
            }
            for index, (legend, query) in enumerate(queries.items())
        ],
    }


def stat(
    title: str,
    description: str,
    unit: str,
    query: str,
    colors: tuple[str, float, str] | None = None,
) -> Json:
    """The present value. `colors` is the colour below a threshold, it, and the other."""
    steps: list[Json] = [{"color": colors[0] if colors else "text", "value": None}]
    if colors:
        steps.append({"color": colors[2], "value": colors[1]})
    # A ratio or a quantile of no events is NaN.
    idle = {"match": "null+nan", "result": {"text": "-", "color": "text"}}
    defaults = {
        "unit": unit,
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
        "mappings": [{"type": "special", "options": idle}],
    }
    return panel("stat", title, description, {title: query}) | {
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {"graphMode": "none", "reduceOptions": {"calcs": ["last"]}},
    }


def graph(
    title: str, description: str, unit: str, queries: Queries, stacked: bool = False
) -> Json:
    """Values over time. Stack only those that add up to something."""
    custom = {
        "fillOpacity": 40 if stacked else 0,
        "showPoints": "never",
        "stacking": {"mode": "normal" if stacked else "none"},
    }
    defaults = {
        "unit": unit,
        "min": 0,
        "color": {"mode": "palette-classic"},
        "custom": custom,
    }
    return panel("timeseries", title, description, queries) | {
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": {
            "legend": {"showLegend": True, "displayMode": "list"},
            "tooltip": {"mode": "multi", "sort": "desc"},
        },
    }


def variable(label: str, series: str) -> Json:
    """A choice among a label's values. `All` also matches series without the label."""
    return {
        "type": "query",
        "name": label,
        "label": label.capitalize(),
        "datasource": SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def lay_out(sections: Sequence[Section]) -> list[Json]:
    panels, top = [], 0
    for heading, lines in sections:
        row = {"type": "row", "title": heading, "collapsed": False, "panels": []}
        for line in [[row], *lines]:
            height = HEIGHTS.get(str(line[0]["type"]), 1)
            edges = [COLUMNS * index // len(line) for index in range(len(line) + 1)]
            for one, left, right in zip(line, edges, edges[1:], strict=False):
                place = {"x": left, "y": top, "w": right - left, "h": height}
                panels.append(one | {"gridPos": place})
            top += height
    return [{"id": number} | one for number, one in enumerate(panels, start=1)]


def dashboard(
    name: str,
    title: str,
    description: str,
    variables: Sequence[Json],
    sections: Sequence[Section],
) -> Json:
    source = {
        "type": "datasource",
        "name": "datasource",
        "label": "Data source",
        "query": "prometheus",
        "refresh": 1,
        "current": {"text": "Prometheus", "value": "prometheus"},
    }
    link = {"type": "dashboards", "tags": ["bucketworks"], "keepTime": True}
    return {
        "id": None,
        "uid": f"bucketworks-{name}",
        "title": title,
        "description": description,
        "tags": ["bucketworks"],
        "schemaVersion": 39,
        "time": {"from": "now-30m", "to": "now"},
        "refresh": "10s",
        "graphTooltip": 1,
        "links": [link | {"includeVars": True}],
        "templating": {"list": [source, *variables]},
        "panels": lay_out(sections),
    }
