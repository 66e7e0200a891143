"""Runs a release's pods as processes, in place of a kubelet and of cluster DNS.

Each pod gets an address of 127.0.0.0/8 and keeps its ports. Its volumes are temporary directories,
and nss_wrapper resolves each Service's host to the pods that it selects.
"""

import http.client
import os
import random
import re
import socket

from processes import TOOLS, Server, directory, run
from release import component, selected

BINARY = os.environ["BUCKETWORKS_BINARY"]


def free_network():
    return f"127.{random.randrange(1, 255)}.{random.randrange(256)}"


class Pod:
    def __init__(self, pod, address, secrets, resolver):
        self.name, self.role = pod["metadata"]["name"], component(pod)
        self.address, self.secrets = address, secrets
        (self.container,) = pod["spec"]["containers"]
        self.ports = {p["name"]: p["containerPort"] for p in self.container["ports"]}

        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        self.places = {
            "0.0.0.0": address,
            "redis-cli": f"redis-cli -h {address}",
        }
        for mount in self.container.get("volumeMounts", []):
            self.places[mount["mountPath"]] = str(self.fill(volumes[mount["name"]]))

        self.env = dict(resolver)
        for variable in self.container["env"]:
            if (value := self.value(variable)) is not None:
                self.env[variable["name"]] = value

    def fill(self, volume):
        path = directory()
        if secret := volume.get("secret"):
            for item in secret["items"]:
                content = self.secrets[secret["secretName"]][item["key"]]
                (path / item["path"]).write_text(content)
        return path

    def localize(self, text):
        places = "|".join(map(re.escape, self.places))
        text = re.sub(places, lambda found: self.places[found[0]], text)
        return re.sub(r"\$\((\w+)\)", lambda found: self.env[found[1]], text)

    def value(self, variable):
        match variable.get("valueFrom"):
            case None:
                return self.localize(variable["value"])
            case {"fieldRef": {"fieldPath": "metadata.name"}}:
                return self.name
            case {"resourceFieldRef": {"resource": "limits.memory"}}:
                limit = self.container["resources"]["limits"]["memory"]
                return str(int(limit.removesuffix("Gi")) << 30)
            case {"secretKeyRef": {"name": name, "key": key, "optional": True}}:
                return self.secrets[name].get(key)
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.secrets[name][key]
        raise NotImplementedError(variable)

    def start(self):
        command = [self.localize(word) for word in self.container.get("command", [])]
        arguments = map(self.localize, self.container.get("args", []))
        self.server = Server(*(command or [BINARY]), *arguments, env=self.env)

    def get(self, port, path):
        connection = http.client.HTTPConnection(self.address, self.ports[port], 5)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def execute(self, script):
        return run("sh", "-c", self.localize(script), env=self.env)

    def passes(self, probe):
        match self.container.get(probe):
            case {"httpGet": {"port": port, "path": path}}:
                return self.get(port, path)[0] == 200
            case {"tcpSocket": {"port": port}}:
                socket.create_connection((self.address, self.ports[port]), 5).close()
            case {"exec": {"command": ["sh", "-c", script]}}:
                self.execute(script)
            case other:
                assert other is None, other
        return True

    def wait(self):
        probes = ("startupProbe", "livenessProbe", "readinessProbe")
        self.server.wait_for(lambda: all(map(self.passes, probes)))


class Cluster:
    """The running pods of a release, by role. They end with the test."""

    def __init__(self, test, release):
        network, hosts = free_network(), directory() / "hosts"
        self.resolver = {
            "LD_PRELOAD": str(TOOLS / "tools/lib/libnss_wrapper.so"),
            "NSS_WRAPPER_HOSTS": str(hosts),
        }
        specs, secrets, pods = release.pods(), release.secrets(), {}
        for index, spec in enumerate(specs, 1):
            pod = Pod(spec, f"{network}.{index}", secrets, self.resolver)
            pods[pod.name] = pod

        lines = []
        for service in release.get("services"):
            host = f"{service['metadata']['name']}.{release.namespace}.svc"
            for spec in selected(service["spec"]["selector"], specs):
                pod, (port,) = pods[spec["metadata"]["name"]], service["spec"]["ports"]
                test.assertEqual(pod.ports[port["targetPort"]], port["port"])
                lines.append(f"{pod.address} {host}\n")
        hosts.write_text("".join(lines))

        self.coordinators, self.workers, self.redis = (
            [pod for pod in pods.values() if pod.role == role]
            for role in ("coordinator", "worker", "redis")
        )
        for pod in self.redis + self.workers + self.coordinators:
            pod.start()
            test.addCleanup(lambda pod=pod: pod.server.kill())
            pod.wait()

    def call(self, *arguments):
        return run(BINARY, *arguments, env=self.resolver)
