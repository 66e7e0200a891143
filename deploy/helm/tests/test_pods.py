"""The binary and Redis, run as the chart's pods say."""

import json
import signal
import socket
import ssl
import unittest

import reference
from loopback import Cluster, free_network
from processes import ROOT, Failed, Server, directory, run, until
from release import EXTERNAL_REDIS, INSECURE, POOLS, Release, documented


def make_secrets(release):
    """Follows the manual, and returns the directory with the keys."""
    script, files = documented("issue worker "), directory()
    run("sh", "-ec", script.replace("msm", release.namespace), cwd=files)
    return files


def secure_client(release, files, role, service="coordinator"):
    return (
        f"--server=https://bucketworks-{service}.{release.namespace}.svc:7400",
        f"--ca={files}/ca.crt",
        f"--token-file={files}/{role}.token",
    )


def plain_client(pod):
    return (f"--server=http://{pod.address}:7400",)


class Pods(unittest.TestCase):
    def upload(self, cluster, client):
        layout = ("--format=raw", "--group=bn254-g1", "--name=set")
        cluster.call("bases", "add", reference.msm()[0], *layout, *client)

    def check_msm(self, cluster, client):
        _, scalars, expected = reference.msm()
        job = ("--bases=set", f"--scalars={scalars}", "--scalar-format=le")
        self.assertEqual(cluster.call("msm", *job, *client).strip(), expected)

    def threads(self, cluster, client):
        status = json.loads(cluster.call("status", "--json", *client))
        return {worker["name"]: worker["threads"] for worker in status["workers"]}

    def test_the_documented_install_computes_and_refuses_strangers(self):
        release = Release("msm")
        files = make_secrets(release)
        image = {"IMAGE": "bucketworks:test"}
        notes = run("sh", "-ec", documented("helm install"), cwd=ROOT, env=image)
        cluster = Cluster(self, release)
        manager, prover = (
            secure_client(release, files, r) for r in ("manage", "compute")
        )
        self.assertIn(prover[0].removeprefix("--server="), notes)
        self.upload(cluster, manager)
        self.check_msm(cluster, prover)

        for pod in cluster.coordinators + cluster.workers:
            self.assertEqual(pod.env["BUCKETWORKS_INSECURE"], "false")
        with self.assertRaisesRegex(Failed, "token"):
            cluster.call("status", *prover[:2])
        with self.assertRaisesRegex(Failed, "manage"):
            self.upload(cluster, prover)
        anonymous = cluster.redis[0].execute("unset REDISCLI_AUTH; redis-cli ping")
        self.assertIn("NOAUTH", anonymous)

        context = ssl.create_default_context(cafile=files / "ca.crt")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with (
            socket.create_connection((cluster.workers[0].address, 7401), 5) as plain,
            context.wrap_socket(
                plain, server_hostname="bucketworks-worker.msm.svc"
            ) as tls,
            self.assertRaisesRegex(ssl.SSLError, "CERTIFICATE_REQUIRED"),
        ):
            tls.recv(1)

        # Without retries, a client must go straight to the coordinator that is running.
        headless = secure_client(release, files, "compute", "coordinators")
        self.assertIn(headless[0].removeprefix("--server="), notes)
        for frozen in cluster.coordinators:
            frozen.server.process.send_signal(signal.SIGSTOP)
            self.check_msm(cluster, (*headless, "--retries=0"))
            frozen.server.process.send_signal(signal.SIGCONT)

    def test_coordinators_share_bases_that_outlast_every_pod(self):
        release = Release("insecure")
        self.assertIn("`insecure` is set", release.install(*INSECURE))
        cluster = Cluster(self, release)
        first, second = cluster.coordinators
        self.assertEqual(first.env["BUCKETWORKS_INSECURE"], "true")
        self.upload(cluster, plain_client(first))

        pods = cluster.redis + cluster.workers + cluster.coordinators
        for pod in pods:
            pod.server.process.terminate()
            self.assertEqual(pod.server.process.wait(30), 0)
        for pod in pods:
            pod.start()
            pod.wait()
        self.check_msm(cluster, plain_client(second))

        memory = cluster.redis[0].execute("redis-cli info memory").split()
        self.assertIn(f"maxmemory:{2 << 30}", memory)
        self.assertIn("maxmemory_policy:volatile-lru", memory)

    def test_pools_have_whole_threads_and_cache_their_tables(self):
        release = Release("pools")
        release.install(*POOLS)
        cluster = Cluster(self, release)
        client = plain_client(cluster.coordinators[0])
        threads = {
            "bucketworks-worker-limited-0": 2,
            "bucketworks-worker-limited-1": 2,
            "bucketworks-worker-requested-0": 3,
            "bucketworks-worker-small-0": 1,
            "bucketworks-worker-stated-0": 4,
        }
        self.assertEqual(self.threads(cluster, client), threads)

        self.upload(cluster, client)
        cluster.call("bases", "prepare", "set", *client)
        self.check_msm(cluster, client)
        (redis,) = cluster.redis
        keys = "redis-cli keys 'bucketworks:tables:*'"
        until(lambda: redis.execute(keys).strip(), lambda: "no table was cached")

    def test_an_external_redis_with_a_private_ca(self):
        release, address = Release("external"), f"{free_network()}.1"
        files = make_secrets(release)
        run(
            *("openssl", "req", "-x509", "-key", "worker.key", "-out", "redis.crt"),
            *("-subj", "/CN=redis", "-CA", "ca.crt", "-CAkey", "ca.key"),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", f"subjectAltName=IP:{address}"),
            cwd=files,
        )
        redis = Server(
            *("redis-server", "--bind", address, "--port", "0", "--tls-port", "6379"),
            *("--dir", files, "--requirepass", "a/b", "--tls-ca-cert-file", "ca.crt"),
            *("--tls-cert-file", "redis.crt", "--tls-key-file", "worker.key"),
        )
        self.addCleanup(redis.kill)
        redis.wait_for(lambda: "Ready to accept" in redis.log.read_text())
        store = f"--from-literal=store=rediss://:a%2Fb@{address}:6379"
        release.kubectl("create", "secret", "generic", "redis-urls", store)

        release.install(*EXTERNAL_REDIS)
        cluster = Cluster(self, release)
        self.assertEqual(cluster.redis, [])
        self.assertNotIn("BUCKETWORKS_REDIS", cluster.workers[0].env)
        self.upload(cluster, secure_client(release, files, "manage"))
        self.check_msm(cluster, secure_client(release, files, "compute"))
