"""What `docker compose up` brings up, and the images."""

import json
import re
import tempfile
import unittest

from cluster import BUILD_SECONDS, SERVICES, WORKER_MEMORY, shared
from containers import DEPLOY, docker, stand_ins
from panels import DASHBOARDS


def service(container):
    return container["Config"]["Labels"]["com.docker.compose.service"]


def inspect(image):
    return json.loads(docker("image", "inspect", image))[0]


class Compose(unittest.TestCase):
    def setUp(self):
        self.cluster = shared()

    def test_every_service_is_healthy_and_none_is_root(self):
        containers = self.cluster.containers()
        self.assertCountEqual(map(service, containers), SERVICES)
        for container in containers:
            with self.subTest(service(container)):
                self.assertEqual(container["State"]["Health"]["Status"], "healthy")
                self.assertNotEqual(docker("exec", container["Id"], "id", "-u"), "0")

    def test_three_ports_are_published_all_on_loopback(self):
        published = [
            (service(container), port, binding["HostIp"])
            for container in self.cluster.containers()
            for port, bindings in container["NetworkSettings"]["Ports"].items()
            for binding in bindings or []
        ]
        expected = {"coordinator": 7400, "grafana": 3000, "prometheus": 9090}
        self.assertCountEqual(
            published,
            [(name, f"{port}/tcp", "127.0.0.1") for name, port in expected.items()],
        )

    def test_a_worker_budgets_from_its_container(self):
        limit = self.cluster.metric("table_limit_bytes", "worker")
        self.assertAlmostEqual(limit / WORKER_MEMORY, 0.35, places=2)
        self.assertEqual(self.cluster.metric("worker_threads", "worker"), 1)

    def test_grafana_can_reach_what_its_provisioning_names(self):
        [grafana] = self.cluster.containers("grafana")

        def shell(script):
            return docker("exec", grafana["Id"], "sh", "-c", script)

        provisioning = shell("cat /etc/grafana/provisioning/*/*.yml")
        folder = re.search(r"path: (\S+)", provisioning)[1]
        self.assertCountEqual(shell(f"cd {folder}; ls *.json").split(), DASHBOARDS)
        home = json.loads(shell('cat "$GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"'))
        self.assertEqual(home["uid"], "bucketworks-overview")
        url = re.search(r"url: (\S+)", provisioning)[1]
        self.assertIn("Ready", shell(f"wget -q -O - {url}/-/ready"))

    def test_the_image_adds_little_to_its_base(self):
        base = inspect(stand_ins()["RUNTIME_IMAGE"])["Size"]
        added = inspect(self.cluster.image)["Size"] - base
        print(f"[{added / 1e6:.0f} MB on a base of {base / 1e6:.0f} MB]", end=" ")
        self.assertLess(added, 80e6)

    def test_the_default_target_is_the_cpu_image(self):
        stages = re.findall(r"(?m)^FROM .*", (DEPLOY / "Dockerfile").read_text())
        self.assertEqual(stages[-1], "FROM cpu")

    def test_the_gpu_image_has_nvrtc_and_a_cache_for_kernels(self):
        build = ("--profile=gpu", "build", "gpu-worker")
        self.cluster.compose(*build, timeout=BUILD_SECONDS)
        script = """
            touch "$BUCKETWORKS_KERNEL_CACHE/kernel" && id -u
            LD_PRELOAD=libnvrtc.so.12 cat /proc/self/maps
            /sbin/ldconfig -p
        """
        options = ("--rm", "--network=none", "--entrypoint=sh")
        found = docker("run", *options, self.cluster.gpu_image, "-ec", script)
        self.assertEqual(found.split()[0], "10001")
        self.assertRegex(found, r"r-xp .*/libnvrtc\.so\.12\n")
        self.assertRegex(found, r"libnvrtc-builtins\.so\.12\S* .* => ")

    def test_the_gpu_worker_is_discovered(self):
        # The profile runs without its card, and so on the CPU.
        text = (DEPLOY / "compose.yaml").read_text()
        text = re.sub(r"devices: .*", "devices: []", text)
        text = text.replace("BACKEND: cuda", "BACKEND: auto")
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            print(text, file=file, flush=True)
            options = (f"--file={file.name}", f"--project-directory={DEPLOY}")
            up = ("--profile=gpu", "up", "--detach", "--no-deps", "gpu-worker")
            self.cluster.compose(*options, *up, timeout=BUILD_SECONDS)
        try:
            self.cluster.wait_for_workers(3)
            self.cluster.wait_for_scrapes(workers=3)
            workers = self.cluster.cli("status")["workers"]
            self.assertIn("gpu", [worker["name"] for worker in workers])
        finally:
            docker("rm", "--force", self.cluster.id("gpu-worker"))
        self.cluster.wait_for_workers(2)
