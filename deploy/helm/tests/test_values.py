"""What Helm 3 and 4 accept and refuse, with no cluster."""

import unittest

from processes import TOOLS, Failed, run
from release import CHART, CONFIGURATIONS, INSECURE, SECURE, documented

HELMS = ("helm", TOOLS / "helm3/bin/helm")
OLDEST = "--kube-version=1.30.0"


def render(helm, *values, **options):
    return run(helm, "template", "bucketworks", CHART, OLDEST, *values, **options)


class Values(unittest.TestCase):
    def refuses(self, values, words):
        for helm in HELMS:
            with self.subTest(helm=helm, values=values):
                self.assertRaisesRegex(Failed, words, render, helm, *values)

    def test_every_configuration_passes_lint(self):
        for helm in HELMS:
            for values in CONFIGURATIONS:
                with self.subTest(helm=helm, values=values):
                    report = run(helm, "lint", "--strict", OLDEST, CHART, *values)
                    self.assertIn("0 chart(s) failed", report)

    def test_both_helms_render_the_same(self):
        for values in CONFIGURATIONS:
            with self.subTest(values=values):
                new, old = (render(helm, *values).split() for helm in HELMS)
                self.assertEqual(new, old)

    def test_the_documented_pool_replaces_the_default(self):
        manifests = render("helm", *SECURE, "-f", "-", input=documented("pools:"))
        self.assertIn("name: bucketworks-worker-large", manifests)
        self.assertNotIn("name: bucketworks-worker-cpu", manifests)

    def test_the_lease_values_reach_the_coordinators(self):
        setting = "--set=leases.limit=20GiB,leases.seconds=2592000"
        manifests = render("helm", *INSECURE, setting)
        self.assertRegex(manifests, r'"BUCKETWORKS_LEASE_LIMIT"\s+value: "20GiB"')
        self.assertRegex(manifests, r'"BUCKETWORKS_LEASE_TIME"\s+value: "2592000"')

    def test_insecurity_must_be_asked_for(self):
        self.refuses((), "or else insecure=true")
        certificates = ("coordinatorTls", "workerTls", "workerClientTls")
        for key in (*certificates, "tokens", "redisPassword"):
            self.refuses((*SECURE, f"--set=secrets.{key}="), f"set secrets.{key}, or")
        bypass = "--set=pools.cpu.env.BUCKETWORKS_INSECURE=true"
        self.refuses((*SECURE, bypass), "the chart sets BUCKETWORKS_INSECURE")

    def test_values_that_cannot_work_are_refused(self):
        long = "pools." + "x" * 34
        for setting, words in {
            "redis.bundled=false": "set secrets.redisUrls",
            "secrets.redisUrls=urls": "set redis.bundled=false",
            "secrets.workerTls=tls": "or neither",
            "coordinator.env.BUCKETWORKS_STORE=memory:": "sets BUCKETWORKS_STORE",
            "pools.cpu.env.BUCKETWORKS_NAME=same": "sets BUCKETWORKS_NAME",
            "pools.cpu=null": "at least one pool",
            "pools.cpu.resources.limits.cpu=null": "CPU limit or request",
            f"{long}.replicas=1,{long}.resources.limits.memory=1Gi": "longer than 52",
        }.items():
            self.refuses((*INSECURE, "--set", setting), words)

    def test_the_schema_names_the_offender(self):
        for setting, words in {
            "insecure=yes": "insecure",
            "leases.limit=lots": "limit",
            "leases.seconds=0": "seconds",
            "coordinator.replica=3": "replica",
            "pools.cpu.replicas=-1": "replicas",
            "pools.cpu.maxUnavailable=half": "maxUnavailable",
            "pools.cpu.resources.limits.cpu=two": "cpu",
            "pools.cpu.resources.limits.memory=null": "memory",
            "pools.new.replicas=1": "resources",
            "pools.Big_Pool=null": "Big_Pool",
        }.items():
            self.refuses((*INSECURE, "--set", setting), f"(?s)schema.*{words}")
