"""The dashboards as they are shipped."""

import json

from containers import ROOT

DASHBOARDS = {
    path.name: json.loads(path.read_text())
    for path in sorted((ROOT / "dashboards").glob("*.json"))
}
PANELS = [
    panel
    for dashboard in DASHBOARDS.values()
    for panel in dashboard["panels"]
    if panel["type"] != "row"
]


def expand(query, **chosen):
    """Fills variables in as Grafana does at a 5 s scrape interval. Others are `All`."""
    values = {
        "namespace": ".*",
        "group": ".*",
        "worker": ".*",
        "__rate_interval": "20s",
    }
    for name, value in (values | chosen).items():
        query = query.replace(f"${name}", value)
    return query
