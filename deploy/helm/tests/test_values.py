"""What Helm 3 and 4 accept and refuse, with no cluster."""

import unittest

from processes import TOOLS, Failed, run
from release import CHART, CONFIGURATIONS, INSECURE, S3, SECURE, documented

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

    def test_s3_is_the_store_of_the_coordinators_alone(self):
        more = "--set=s3.endpoint=https://s3.example:9000,secrets.s3Ca=ca"
        redis = "--set=redis.bundled=false,secrets.redisUrls=urls,secrets.redisCa=ca"
        coordinators, workers = (
            render("helm", *S3, more, redis, f"--show-only=templates/{name}.yaml")
            for name in ("coordinator", "workers")
        )
        for setting in (
            r'BUCKETWORKS_STORE\s+value: "s3://bucketworks/bases"',
            r'AWS_REGION\s+value: "eu-west-1"',
            r'AWS_ENDPOINT_URL\s+value: "https://s3.example:9000"',
            r'AWS_ALLOW_HTTP\s+value: "false"',
            r'name: "s3-keys"\s+key: AWS_ACCESS_KEY_ID',
            r'name: "s3-keys"\s+key: AWS_SECRET_ACCESS_KEY',
            r'"SSL_CERT_FILE"\s+value: "/etc/bucketworks/s3-ca/ca.crt"',
        ):
            self.assertRegex(coordinators, setting)
        self.assertNotIn("redis", coordinators.lower())
        self.assertNotRegex(workers, "AWS_|s3-")
        self.assertIn("BUCKETWORKS_REDIS", workers)
        without_redis = render("helm", *S3, "--set=redis.bundled=false")
        self.assertNotIn("redis", without_redis.lower())

    def test_s3_values_that_cannot_work_are_refused(self):
        for setting, words in {
            "secrets.s3Keys=": "set secrets.s3Keys",
            "s3.url=": "set s3.url",
            "s3.url=bucket": "(?s)schema.*url",
            "s3.endpoint=http://s3.example": "or else insecure=true",
        }.items():
            self.refuses((*S3, "--set", setting), words)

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
