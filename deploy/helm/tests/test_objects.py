"""What the API server and its controllers make of the chart."""

import unittest

from processes import until
from release import EVERYTHING, GPU, SECURE, Release, component, selected


def names(items):
    return sorted(item["metadata"]["name"] for item in items)


def variables(pod):
    return {
        one["name"]: one.get("value") for one in pod["spec"]["containers"][0]["env"]
    }


class Everything(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.release = Release("everything", name="prod")
        cls.release.install(*EVERYTHING)
        cls.pods = cls.release.pods()
        cls.servers = [pod for pod in cls.pods if component(pod) != "redis"]

    def test_every_pod_gets_its_placement(self):
        self.assertEqual(len(self.pods), 6)
        for pod in self.pods:
            metadata, spec = pod["metadata"], pod["spec"]
            self.assertEqual(metadata["labels"]["team"], "provers")
            self.assertEqual(
                metadata["labels"]["app.kubernetes.io/name"], "bucketworks"
            )
            self.assertEqual(metadata["annotations"]["note"], "1")
            self.assertEqual(spec["nodeSelector"], {"kubernetes.io/arch": "amd64"})
            self.assertEqual(spec["tolerations"][0]["key"], "provers")
            self.assertIn("podAntiAffinity", spec["affinity"])
            self.assertEqual(spec["priority"], 1000)
            self.assertEqual(spec["imagePullSecrets"], [{"name": "pull"}])
            self.assertFalse(spec["enableServiceLinks"])

    def test_the_grace_period_covers_the_hook_and_the_drain(self):
        for pod in self.servers:
            hook = pod["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]
            self.assertEqual(variables(pod)["BUCKETWORKS_DRAIN"], "600")
            grace = pod["spec"]["terminationGracePeriodSeconds"]
            self.assertEqual(grace, hook["seconds"] + 600 + 10)

    def test_budgets_count_their_own_pods(self):
        def wanted():
            return {
                role: (one["status"]["expectedPods"], one["status"]["desiredHealthy"])
                for role, one in self.release.by_component("pdb").items()
            }

        until(lambda: sum(count for count, _ in wanted().values()) >= 5, wanted)
        self.assertEqual(wanted(), {"coordinator": (3, 1), "worker": (2, 2)})

    def test_policies_admit_only_the_named_callers(self):
        def callers(peer):
            if "ipBlock" in peer:
                return {peer["ipBlock"]["cidr"]}
            labels = peer["podSelector"]["matchLabels"]
            return set(map(component, selected(labels, self.pods)))

        admitted = set()
        for policy in self.release.get("networkpolicies"):
            for pod in selected(
                policy["spec"]["podSelector"]["matchLabels"], self.pods
            ):
                ports = pod["spec"]["containers"][0]["ports"]
                ports = {port["containerPort"]: port["name"] for port in ports}
                for rule in policy["spec"]["ingress"]:
                    (port,) = (ports[one["port"]] for one in rule["ports"])
                    for caller in set().union(*map(callers, rule["from"])):
                        admitted.add((caller, component(pod), port))
        expected = {
            ("10.0.0.0/8", "coordinator", "grpc"),
            ("coordinator", "worker", "grpc"),
            ("coordinator", "redis", "redis"),
            ("worker", "redis", "redis"),
        }
        self.assertEqual(admitted, expected)

    def test_a_headless_service_lists_just_the_ready_coordinators(self):
        services = {
            one["metadata"]["name"]: one for one in self.release.get("services")
        }
        service = services["prod-bucketworks-coordinators"]["spec"]
        self.assertEqual((service["type"], service["clusterIP"]), ("ClusterIP", "None"))
        self.assertFalse(service.get("publishNotReadyAddresses"))
        roles = list(map(component, selected(service["selector"], self.pods)))
        self.assertEqual(roles, ["coordinator"] * 3)
        (port,) = service["ports"]
        self.assertEqual((port["port"], port["appProtocol"]), (7400, "https"))

    def test_the_monitor_finds_every_server_and_the_load_balancer_no_metrics(self):
        (monitor,), services = map(self.release.get, ("servicemonitors", "services"))
        self.assertEqual(monitor["metadata"]["labels"]["release"], "prometheus")
        (service,) = selected(monitor["spec"]["selector"]["matchLabels"], services)
        (port,) = service["spec"]["ports"]
        self.assertEqual(port["name"], monitor["spec"]["endpoints"][0]["port"])
        targets = [
            pod
            for pod in selected(service["spec"]["selector"], self.pods)
            for own in pod["spec"]["containers"][0]["ports"]
            if own["name"] == port["targetPort"]
        ]
        self.assertEqual(names(targets), names(self.servers))

        (public,) = (one for one in services if one["spec"]["type"] == "LoadBalancer")
        self.assertEqual([port["name"] for port in public["spec"]["ports"]], ["grpc"])


class Upgrades(unittest.TestCase):
    def test_a_gpu_pool_joins_without_replacing_any_pod(self):
        release = Release("gpu")
        release.install(*SECURE)
        before = release.get("deployments,statefulsets")
        release.install(*GPU)
        after = [one["spec"] for one in release.get("deployments,statefulsets")]
        for owner in before:
            self.assertIn(owner["spec"], after)

        service = release.by_component("services")["worker"]["spec"]
        self.assertEqual(service["clusterIP"], "None")
        workers = selected(service["selector"], release.pods())
        suffixes = ("cpu-0", "cpu-1", "gpu-0", "gpu-1")
        self.assertEqual(names(workers), [f"bucketworks-worker-{s}" for s in suffixes])

        pod = selected({"bucketworks/pool": "gpu"}, workers)[0]
        (container,), env = pod["spec"]["containers"], variables(pod)
        self.assertEqual(container["image"], "bucketworks:0.1.1-gpu")
        self.assertEqual(container["resources"]["limits"]["nvidia.com/gpu"], "1")
        self.assertEqual(pod["spec"]["runtimeClassName"], "nvidia")
        self.assertEqual(pod["spec"]["tolerations"][0]["key"], "nvidia.com/gpu")
        self.assertEqual(env["BUCKETWORKS_BACKEND"], "cuda")
        self.assertEqual(env["BUCKETWORKS_DEVICE"], "0")
        writable = [
            mount["mountPath"]
            for mount in container["volumeMounts"]
            if not mount.get("readOnly")
        ]
        self.assertIn(env["BUCKETWORKS_KERNEL_CACHE"], writable)

    def test_the_longest_name_still_makes_pods(self):
        release = Release("long", name="x" * 29)
        release.install(*SECURE, "--set=networkPolicy.enabled=false")
        self.assertEqual(max(map(len, names(release.get("statefulsets")))), 52)
        self.assertEqual(len(release.pods()), 5)
        self.assertEqual(release.get("networkpolicies"), [])
