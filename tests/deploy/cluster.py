"""A real kube-apiserver on etcd, both on loopback. It has no node, so it validates and admits pods but runs none."""

import contextlib
import json
import secrets
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from runstead._local.devstack.ports import HOST, Ports
from tests.deploy.chart import program, run
from tests.harness import until


class Cluster:
    def __init__(self, kubeconfig):
        self._kubeconfig = kubeconfig

    def helm(self, *arguments, **options):
        return run("helm", *arguments, kubeconfig=self._kubeconfig, **options)

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, kubeconfig=self._kubeconfig, **options)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("-n", namespace, "get", *what, "-o", "json").stdout)


@contextlib.contextmanager
def running_cluster(home):
    with contextlib.ExitStack() as resources:
        ports = resources.enter_context(contextlib.closing(Ports()))
        store, peers, port = f"http://{HOST}:{ports.reserve()}", f"http://{HOST}:{ports.reserve()}", ports.reserve()

        def start(name, **flags):
            command = [program(name), *(f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items())]
            log = resources.enter_context((home / f"{name}.log").open("w"))
            process = resources.enter_context(subprocess.Popen(command, env={}, cwd=home, stdout=log, stderr=log))
            resources.callback(process.kill)

        cluster = Cluster(_write_credentials(home, port))
        start(
            "etcd",
            listen_client_urls=store,
            advertise_client_urls=store,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )
        start(
            "kube-apiserver",
            etcd_servers=store,
            bind_address=HOST,
            advertise_address=HOST,
            secure_port=port,
            cert_dir=home,
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.96.0.0/24",
            service_account_issuer="runstead-tests",
            service_account_key_file="accounts.pem",
            service_account_signing_key_file="accounts.pem",
        )
        print(f"the cluster's logs are in {home}")
        until((home / "apiserver.crt").exists, 60)
        until(lambda: cluster.kubectl("get", "--raw", "/readyz", check=False).stdout == "ok", 120)
        yield cluster


def _write_credentials(home, port):
    token = secrets.token_hex(16)
    (home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    (home / "accounts.pem").write_bytes(ec.generate_private_key(ec.SECP256R1()).private_bytes(*form))
    server = {"server": f"https://{HOST}:{port}", "certificate-authority": str(home / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (home / "kubeconfig").touch(0o600)
    (home / "kubeconfig").write_text(json.dumps(config))
    return home / "kubeconfig"
