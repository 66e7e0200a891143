"""The dashboards' queries and the metrics, in a Prometheus that scrapes a busy cluster."""

import math
import re
import time
import unittest

from cluster import shared
from containers import DEPLOY, ROOT, promtool
from panels import DASHBOARDS, PANELS, expand

# No other test uses this group, so its throughput is this load's alone.
GROUP = "grumpkin"
SCRAPE = 5
# The window of a rate, which is how long it takes to forget the load.
WINDOW = 20
# Only a server that reads tokens or certificates has these. The system tests check them.
FILES = {
    "bucketworks_certificate_expiry_timestamp_seconds",
    "bucketworks_reload_failing",
}


class Monitoring(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = cls.cluster = shared()
        cluster.wait_for_scrapes(workers=2)
        flags = f"--group {GROUP} --log-size 12,16 --concurrency 2"
        # Prometheus understates the rate of a counter that has just left zero, so warm up.
        cls.start = time.time()
        with cluster.load(flags):
            for bases in cluster.cli("bases", "list"):
                if bases["group"] == GROUP:
                    cluster.cli("bases", "prepare", bases["id"])
            time.sleep(SCRAPE)
        time.sleep(WINDOW)
        measured = time.time()
        with cluster.load(flags) as cls.report:
            time.sleep(2 * SCRAPE)
        cls.measured = measured, time.time() + WINDOW

    def values(self, query, period=None, **variables):
        """Each number that a panel would draw, one a second."""
        query = expand(query, **variables)
        start, end = period or (self.start, time.time())
        found = self.cluster.prometheus(
            "query_range", query=query, start=start, end=end, step=1
        )
        numbers = (float(y) for one in found["result"] for _, y in one["values"])
        return list(filter(math.isfinite, numbers))

    def test_every_query_has_data(self):
        for panel in PANELS:
            for target in panel["targets"]:
                with self.subTest(panel=panel["title"], query=target["legendFormat"]):
                    query = target["expr"].removesuffix(" or vector(0)")
                    # A healthy cluster has no alerts to count.
                    query = target["expr"] if "ALERTS" in query else query
                    self.assertTrue(self.values(query, namespace="compose"))

    def test_every_variable_has_choices(self):
        for dashboard in DASHBOARDS.values():
            for variable in dashboard["templating"]["list"][1:]:
                query = expand(variable["query"])
                series, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", query
                ).groups()
                path = f"label/{label}/values"
                self.assertTrue(
                    self.cluster.prometheus(path, **{"match[]": series}), query
                )

    def test_promtool_accepts_the_metrics(self):
        for service in ["coordinator", "worker"]:
            text = self.cluster.metrics(service)
            self.assertIn("# TYPE bucketworks_", text)
            self.assertEqual(promtool("check", "metrics", input=text), "")

    def test_the_manual_lists_every_metric(self):
        text = self.cluster.metrics("coordinator") + self.cluster.metrics("worker")
        names = set(re.findall(r"# TYPE bucketworks_(\w+)", text))
        listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text()))
        self.assertEqual(names - listed, set())

    def test_the_rules_are_quiet_and_read_series_that_exist(self):
        [group] = self.cluster.prometheus("rules")["groups"]
        self.assertEqual({rule["health"] for rule in group["rules"]}, {"ok"})
        # Some may be pending: their windows reach back to the fault tests.
        self.assertNotIn("firing", {rule["state"] for rule in group["rules"]})
        rules = (DEPLOY / "prometheus/alerts.yml").read_text()
        for series in set(re.findall(r"bucketworks_\w+(?:\{.*?\})?", rules)) - FILES:
            self.assertTrue(self.values(series), series)

    def test_throughput_agrees_with_the_load_generator(self):
        # A graph spreads the load over a longer time, so compare the area under it.
        self.assertEqual((self.report["status"], self.report["failed"]), (0, 0))
        time.sleep(max(0, self.measured[1] - time.time()))
        for title, figure in [
            ("Points a second", "points_per_second"),
            ("Points a second by group", "points_per_second"),
            ("Jobs a second by group", "jobs_per_second"),
        ]:
            [[target]] = [one["targets"] for one in PANELS if one["title"] == title]
            area = sum(self.values(target["expr"], self.measured, group=GROUP))
            shown, measured = area / self.report["seconds"], self.report[figure]
            print(f"[{title}: {shown:.1f} against {measured:.1f}]", end=" ")
            self.assertAlmostEqual(shown / measured, 1, delta=0.1, msg=title)
