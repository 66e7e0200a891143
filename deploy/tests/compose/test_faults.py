"""Changes and faults under load. No result may be wrong, and no job or base lost."""

import contextlib
import tempfile
import unittest
from pathlib import Path

from cluster import shared
from containers import docker, eventually

# BN254's base field, group order and generator.
P = 21888242871839275222246405745257275088696311157297823662689037894645226208583
R = 21888242871839275222246405745257275088548364400416034343698204186575808495617
X, Y = 1, 2
RETRIES = 'task_attempts_total{outcome="(?:failed|overtaken)"}'


def raw(*numbers):
    return b"".join(number.to_bytes(32, "little") for number in numbers)


class Faults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Stores a set that, unlike the load generator's, nobody would upload again."""
        cls.cluster = shared()
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        # G and -G by turns. Each pair of scalars cancels, but for the first.
        pairs = [pow(5, 200 + index, R) for index in range(512)]
        scalars = [pairs[0] + 1, pairs[0], *(s for s in pairs[1:] for _ in "+-")]
        (cls.folder / "points").write_bytes(raw(X, Y, X, P - Y) * len(pairs))
        (cls.folder / "scalars").write_bytes(raw(*scalars))
        for path in [cls.folder, *cls.folder.iterdir()]:
            path.chmod(0o755)
        add = "bases add points --format raw --group bn254-g1 --name kept"
        cls.cluster.cli(*add.split(), folder=cls.folder)

    def assert_bases_are_kept(self):
        msm = "msm --bases kept --scalars scalars --scalar-format le"
        result = self.cluster.cli(*msm.split(), folder=self.folder)
        self.assertEqual(result["point"], raw(X, Y).hex())

    @contextlib.contextmanager
    def under_load(self):
        with self.cluster.load("--log-size 10,16 --concurrency 3") as report:
            yield
            self.cluster.wait_for_progress()
        self.assertEqual((report["status"], report["failed"]), (0, 0))
        self.assertGreater(report["jobs"], 0)
        self.assert_bases_are_kept()

    def test_scaling_up_and_down(self):
        with self.under_load():
            coordinator = self.cluster.id("coordinator")
            self.cluster.up("--scale=worker=3")
            workers = self.cluster.containers("worker")
            self.assertEqual(len(workers), 3)
            self.cluster.wait_for_progress(workers[-1]["Id"])
            self.cluster.wait_for_scrapes(workers=3)
            self.cluster.up("--scale=worker=2")
            self.assertEqual(self.cluster.id("coordinator"), coordinator)

    def test_a_killed_worker(self):
        worker = self.cluster.id("worker")
        with self.under_load():
            self.cluster.wait_for_progress(worker)
            docker("kill", worker)
            try:
                self.cluster.wait_for_workers(1)
                self.cluster.wait_for_progress()
            finally:
                docker("start", worker)
            self.cluster.wait_until_healthy()
            self.cluster.wait_for_progress(worker)

    def test_a_worker_cut_off_the_network(self):
        worker, network = self.cluster.id("worker"), self.cluster.network
        with self.under_load():
            self.cluster.wait_for_progress(worker)
            before = self.cluster.metric(RETRIES)
            docker("network", "disconnect", network, worker)
            try:
                self.cluster.wait_for_workers(1)
                self.cluster.wait_for_progress()
                eventually("a retry", lambda: self.cluster.metric(RETRIES) > before)
            finally:
                docker("network", "connect", "--alias=worker", network, worker)
            self.cluster.wait_for_workers(2)
            self.cluster.wait_for_progress(worker)

    def test_a_restarted_redis(self):
        with self.under_load():
            docker("restart", self.cluster.id("redis"))
            self.cluster.wait_until_healthy()

    def test_a_replaced_coordinator(self):
        with self.under_load():
            docker("rm", "--force", self.cluster.id("coordinator"))
            self.cluster.up()

    def test_bases_outlive_every_container(self):
        self.cluster.compose("down")
        self.assertEqual(self.cluster.containers(), [])
        self.cluster.up()
        self.assert_bases_are_kept()
