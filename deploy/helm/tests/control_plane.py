"""One etcd, API server and controller manager on loopback, for all the tests. It has no nodes."""

import functools
import json
import secrets
import socket
from pathlib import Path

from processes import ENV, HOME, Server, run


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def write_kubeconfig(port, token):
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": str(HOME / "apiserver.crt"),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path = Path(ENV["KUBECONFIG"])
    path.write_text(json.dumps(config))
    path.chmod(0o600)


@functools.cache
def start():
    (client, peer, api), token = free_ports(3), secrets.token_hex()
    write_kubeconfig(api, token)
    (HOME / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", HOME / "accounts.key", "2048")

    Server(
        "etcd",
        f"--data-dir={HOME}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{client}",
        f"--advertise-client-urls=http://127.0.0.1:{client}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
        "--unsafe-no-fsync",
    )
    Server(
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api}",
        f"--cert-dir={HOME}",
        f"--token-auth-file={HOME}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=test",
        f"--service-account-key-file={HOME}/accounts.key",
        f"--service-account-signing-key-file={HOME}/accounts.key",
    ).wait_for(lambda: run("kubectl", "get", "--raw=/readyz"))
    run("kubectl", "apply", "-f", Path(__file__).with_name("prerequisites.yaml"))
    Server(
        "kube-controller-manager",
        f"--kubeconfig={ENV['KUBECONFIG']}",
        "--controllers=deployment,replicaset,statefulset,disruption,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
    ).wait_for(lambda: run("kubectl", "get", "serviceaccount", "default"))
