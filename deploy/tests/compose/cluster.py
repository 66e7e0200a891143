"""One cluster from deploy/compose.yaml, which the tests share and leave whole."""

import atexit
import contextlib
import json
import os
import re
import secrets
import urllib.parse
import urllib.request

from containers import DEPLOY, compose_command, docker, eventually, once, run, stand_ins

SERVICES = ["coordinator", "grafana", "prometheus", "redis", "worker", "worker"]
METRICS_PORTS = {"coordinator": 7410, "worker": 7411}
WORKER_MEMORY = 2**30
BUILD_SECONDS = 3600


class Cluster:
    def __init__(self):
        self.project = f"bucketworks-test-{secrets.token_hex(4)}"
        self.network = f"{self.project}_default"
        self.image, self.gpu_image = f"{self.project}:cpu", f"{self.project}:gpu"
        self.variables = stand_ins() | {
            "BUCKETWORKS_IMAGE": self.image,
            "BUCKETWORKS_GPU_IMAGE": self.gpu_image,
            "COORDINATOR_PORT": "0",
            "PROMETHEUS_PORT": "0",
            "GRAFANA_PORT": "0",
            "WORKERS": "2",
            "WORKER_CPUS": "1",
            "WORKER_MEMORY": str(WORKER_MEMORY),
        }

    def compose(self, *arguments, timeout=180, **variables):
        return run(
            *(*compose_command(), "--project-name", self.project, *arguments),
            cwd=DEPLOY,
            env=os.environ | self.variables | variables,
            timeout=timeout,
        )

    def up(self, *arguments):
        self.compose("up", "--detach", *arguments, timeout=BUILD_SECONDS)
        self.wait_until_healthy()

    def remove(self):
        self.compose(
            "--profile=load", "--profile=gpu", "down", "--volumes", "--timeout=1"
        )
        # Its layers stay, as the next run's cache.
        for image in docker("images", "--format={{.Tag}}", self.project).split():
            docker("rmi", "--no-prune", f"{self.project}:{image}")

    def containers(self, service=None):
        """What `docker inspect` says of each, oldest first."""
        labels = [f"project={self.project}"] + [f"service={service}"] * bool(service)
        filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
        ids = docker("ps", "--all", "--quiet", *filters).split()
        return json.loads(docker("inspect", *reversed(ids))) if ids else []

    def id(self, service):
        return self.containers(service)[0]["Id"]

    def wait_until_healthy(self):
        def healthy():
            states = [one["State"] for one in self.containers()]
            checks = [state["Health"] for state in states if "Health" in state]
            return all(check["Status"] == "healthy" for check in checks)

        eventually("every health check", healthy)
        self.wait_for_workers(len(self.containers("worker")))

    def wait_for_workers(self, count):
        eventually(f"{count} workers", lambda: self.metric("workers") == count)

    def url(self, service):
        """Where it is published."""
        ports = self.containers(service)[0]["NetworkSettings"]["Ports"]
        [[port]] = filter(None, ports.values())
        return f"http://{port['HostIp']}:{port['HostPort']}"

    def metrics(self, service, container=None):
        """The text of /metrics, which is not published."""
        script = (
            f"exec 3<>/dev/tcp/127.0.0.1/{METRICS_PORTS[service]};"
            r"printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3"
        )
        answer = docker("exec", container or self.id(service), "bash", "-c", script)
        return answer.split("\n\n", 1)[1] + "\n"

    def metric(self, name, service="coordinator", container=None):
        """The sum of the series that match a regular expression."""
        text = self.metrics(service, container)
        values = re.findall(rf"(?m)^bucketworks_{name}(?:{{.*}})? (\S+)$", text)
        assert values, f"there is no metric {name}"
        return sum(map(float, values))

    def wait_for_progress(self, worker=None):
        """Waits until the cluster, or one worker, has finished more work."""
        where = (
            ("worker_points_total", "worker", worker) if worker else ["points_total"]
        )
        before = self.metric(*where)
        eventually("progress", lambda: self.metric(*where) > before)

    def prometheus(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        url = f"{self.url('prometheus')}/api/v1/{path}?{query}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(url, timeout=30) as answer:
            return json.load(answer)["data"]

    def wait_for_scrapes(self, workers):
        def scraped():
            targets = self.prometheus("targets")["activeTargets"]
            return [target["health"] for target in targets] == ["up"] * (workers + 1)

        eventually(f"Prometheus to scrape {workers} workers", scraped)

    def cli(self, *arguments, folder=None):
        """Runs the binary against the published port, as a user of the host would."""
        mount = [f"--volume={folder}:/files:ro", "--workdir=/files"] if folder else []
        server = f"--env=BUCKETWORKS_SERVER={self.url('coordinator')}"
        options = ["--rm", "--network=host", server, *mount]
        return json.loads(docker("run", *options, self.image, "--json", *arguments))

    @contextlib.contextmanager
    def load(self, flags):
        """Runs the `load` profile during a block. The dictionary then holds its report."""
        self.compose(
            *("--profile=load", "up", "--detach", "--no-deps", "load"),
            LOAD_FLAGS=f"{flags} --duration 180 --json",
        )
        generator, report = self.id("load"), {}
        try:
            self.wait_for_progress()
            yield report
            assert self.containers("load")[0]["State"]["Running"], (
                "the load ended early"
            )
            docker("stop", "--time=60", generator)
            report |= json.loads(docker("logs", generator))
            report["status"] = int(docker("wait", generator))
        except Exception as error:
            error.add_note(self.compose("--profile=load", "logs", "--tail=15"))
            raise
        finally:
            docker("rm", "--force", generator)


@once
def shared():
    cluster = Cluster()
    atexit.register(cluster.remove)
    cluster.up()
    return cluster
