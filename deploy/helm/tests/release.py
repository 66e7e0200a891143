"""The chart's configurations, and a release of it on the API server."""

import base64
import json
import re
from pathlib import Path

import control_plane
from processes import ROOT, run, until

CHART = ROOT / "deploy/helm/bucketworks"
VALUES = Path(__file__).with_name("values")

SECURE = ("-f", CHART / "examples/secure.yaml")
INSECURE = ("-f", VALUES / "insecure.yaml")
GPU = (*SECURE, "-f", CHART / "examples/gpu.yaml")
POOLS = (*INSECURE, "-f", VALUES / "pools.yaml")
EXTERNAL_REDIS = (*SECURE, "-f", VALUES / "external-redis.yaml")
EVERYTHING = (*SECURE, "-f", VALUES / "everything.yaml")
S3 = (*SECURE, "-f", CHART / "examples/s3.yaml")
CONFIGURATIONS = (SECURE, INSECURE, GPU, POOLS, EXTERNAL_REDIS, EVERYTHING, S3)


def documented(words):
    """The block of code in the manual that has these words."""
    page = (ROOT / "docs/kubernetes.md").read_text()
    blocks = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    (block,) = (block for block in blocks if words in block)
    return block


def component(item):
    return item["metadata"]["labels"]["app.kubernetes.io/component"]


def selected(labels, items):
    return [one for one in items if labels.items() <= one["metadata"]["labels"].items()]


class Release:
    """Its namespace admits only pods that meet the `restricted` standard."""

    def __init__(self, namespace, name="bucketworks"):
        control_plane.start()
        self.namespace, self.name = namespace, name
        run("kubectl", "create", "namespace", namespace)
        enforce = "pod-security.kubernetes.io/enforce=restricted"
        run("kubectl", "label", "namespace", namespace, enforce)

    def kubectl(self, *arguments):
        return run("kubectl", "-n", self.namespace, *arguments)

    def install(self, *values):
        place = (self.name, CHART, "-n", self.namespace)
        return run("helm", "upgrade", "--install", *place, *values)

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o", "json"))["items"]

    def by_component(self, kind):
        return {component(item): item for item in self.get(kind)}

    def secrets(self):
        return {
            one["metadata"]["name"]: {
                key: base64.b64decode(value).decode()
                for key, value in one["data"].items()
            }
            for one in self.get("secrets")
            if one["type"] == "Opaque"
        }

    def pods(self):
        """Waits until the controllers have made every replica."""
        owners = self.get("deployments,statefulsets")
        count = sum(owner["spec"]["replicas"] for owner in owners)
        return until(
            lambda: len(pods := self.get("pods")) == count and pods,
            lambda: self.kubectl("get", "events"),
        )
