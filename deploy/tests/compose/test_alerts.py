"""Prometheus's configuration and alert rules, without a cluster."""

import re
import unittest

from containers import DEPLOY, ROOT, promtool


def alerts_in(path):
    return set(re.findall(r"\bBucketworks[A-Z]\w+", path.read_text()))


class Alerts(unittest.TestCase):
    def test_the_configuration_and_rules_are_valid(self):
        report = promtool("check", "config", "--lint-fatal", "prometheus.yml")
        self.assertRegex(report, r"SUCCESS: \d+ rules found")

    def test_the_rules_pass_their_unit_tests(self):
        self.assertIn("SUCCESS", promtool("test", "rules", "alerts.test.yml"))

    def test_each_alert_has_a_unit_test_and_a_remedy(self):
        alerts = alerts_in(DEPLOY / "prometheus/alerts.yml")
        self.assertEqual(alerts, alerts_in(DEPLOY / "prometheus/alerts.test.yml"))
        self.assertEqual(alerts, alerts_in(ROOT / "docs/monitoring.md"))
