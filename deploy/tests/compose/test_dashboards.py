"""What can be checked of the dashboards without Grafana or a cluster."""

import json
import re
import sys
import tempfile
import unittest
from pathlib import Path

from containers import DEPLOY, ROOT, run
from panels import DASHBOARDS, PANELS

UNITS = {"bytes", "none", "ops", "percentunit", "reqps", "s", "short"}


class Dashboards(unittest.TestCase):
    def test_the_json_is_what_the_source_generates(self):
        with tempfile.TemporaryDirectory() as folder:
            run(sys.executable, ROOT / "dashboards/source/generate.py", folder)
            paths = Path(folder).iterdir()
            generated = {path.name: json.loads(path.read_text()) for path in paths}
        self.assertTrue(generated == DASHBOARDS, "run dashboards/source/generate.py")

    def test_panels_have_a_known_type_a_unit_and_a_description(self):
        for panel in PANELS:
            with self.subTest(panel["title"]):
                self.assertIn(panel["type"], {"stat", "timeseries"})
                self.assertIn(panel["fieldConfig"]["defaults"]["unit"], UNITS)
                self.assertTrue(panel["description"])
                self.assertTrue(panel["targets"])

    def test_panels_tile_the_grid(self):
        for name, dashboard in DASHBOARDS.items():
            cells = sorted(
                (y, x)
                for at in (panel["gridPos"] for panel in dashboard["panels"])
                for y in range(at["y"], at["y"] + at["h"])
                for x in range(at["x"], at["x"] + at["w"])
            )
            whole = [(y, x) for y in range(cells[-1][0] + 1) for x in range(24)]
            self.assertTrue(cells == whole, f"{name} has a gap or an overlap")

    def test_ids_are_distinct_and_left_to_grafana_where_they_must_be(self):
        self.assertEqual(len({one["uid"] for one in DASHBOARDS.values()}), 2)
        for dashboard in DASHBOARDS.values():
            self.assertIsNone(dashboard["id"])
            ids = [panel["id"] for panel in dashboard["panels"]]
            self.assertCountEqual(ids, set(ids))

    def test_variables_are_those_that_the_queries_use(self):
        for dashboard in DASHBOARDS.values():
            defined = {one["name"] for one in dashboard["templating"]["list"]}
            used = set(re.findall(r"\$\{?(\w+)", json.dumps(dashboard["panels"])))
            self.assertEqual(used, defined | {"__rate_interval"})

    def test_panels_default_to_the_provisioned_data_source(self):
        provisioned = (DEPLOY / "grafana/datasources/prometheus.yml").read_text()
        for dashboard in DASHBOARDS.values():
            source = dashboard["templating"]["list"][0]
            self.assertEqual(source["name"], "datasource")
            self.assertIn(f"uid: {source['current']['value']}\n", provisioned)
        self.assertEqual(
            {one["datasource"]["uid"] for one in PANELS}, {"${datasource}"}
        )

    def test_grafana_is_told_the_scrape_interval(self):
        source = (DEPLOY / "grafana/datasources/prometheus.yml").read_text()
        config = (DEPLOY / "prometheus/prometheus.yml").read_text()
        interval = re.search(r"scrape_interval: (\w+)", config)[1]
        self.assertIn(f"timeInterval: {interval}\n", source)
