"""Runs rendered pods as local processes. Only addresses, ports and paths differ from what a kubelet would start."""

import base64
import contextlib
import re
import subprocess
import sys
from pathlib import Path

from runstead._local.devstack.child import Child
from runstead._local.devstack.data_dir import DataDir
from runstead._local.devstack.ports import HOST, Ports
from runstead._local.devstack.postgres import Postgres
from runstead._local.devstack.programs import find_nats
from runstead._local.devstack.supervisor import Supervisor
from runstead._local.starter import write_starter
from tests.deploy.chart import ROOT, address_of

_IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=([^$\n]+)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE))


@contextlib.contextmanager
def running_pods(manifests, home):
    data_dir = DataDir(home / "data")
    with data_dir.claim() as lock, contextlib.closing(Ports()) as ports:
        pods = LocalPods(manifests, data_dir, ports)
        with contextlib.closing(Supervisor(lock, data_dir.info_file, pods.note_exit, lambda: None)) as supervisor:
            pods.children["postgresql"].prepare()
            for child in pods.children.values():
                supervisor.keep(child)
            yield pods


class LocalPods:
    def __init__(self, manifests, data_dir, ports):
        self._manifests, self._data_dir = manifests, data_dir
        self._exits = []
        self._ports = {
            (component, port["containerPort"]): ports.reserve()
            for component in manifests.pods
            for port in manifests.container(component).get("ports", [])
        }
        self.project = data_dir.path / "project"
        write_starter(self.project)
        # PostgreSQL is the one pod whose start is its image's own.
        data_dir.secrets["postgres"] = self.environment("postgresql")["POSTGRES_PASSWORD"]
        self.children = {
            "postgresql": Postgres(data_dir, self._ports["postgresql", 5432], print),
            **{component: self._child(component) for component in ("nats", *manifests.of_kind("Deployment"))},
        }

    def note_exit(self, child, _status):
        self._exits.append(f"{child.name} ended: {child.last_words()}")

    def passes(self, component, probe):
        assert not self._exits, self._exits[0]
        return self._child(component, probe).is_ready()

    def run(self, component, **env):
        """A pod that runs to its end."""
        options = {"env": {**self.environment(component), **env}, "capture_output": True, "text": True, "timeout": 150}
        return subprocess.run(self._command(component), **options)

    def environment(self, component):
        env = dict(_IMAGE_ENV)
        for name, source in self._manifests.variables(component).items():
            if isinstance(source, str):
                env[name] = re.sub(r"\$\((\w+)\)", lambda reference: env[reference[1]], source)
            else:
                env[name] = base64.b64decode(
                    self._manifests.named("Secret", source["name"])["data"][source["key"]]
                ).decode()
        return {name: self._localise(component, value) for name, value in env.items()}

    def _child(self, component, probe="readinessProbe"):
        check = self._manifests.container(component)[probe]["httpGet"]
        port = self._ports[component, self._manifests.port(component, check["port"])]
        command, env = self._command(component), self.environment(component)
        return Child(component, 0, command, env, self._data_dir.logs, probe_port=port, probe_path=check["path"])

    def _command(self, component):
        container = self._manifests.container(component)
        name, *words = container["command"] + container.get("args", [])
        executable = find_nats(print) if name == "nats-server" else Path(sys.executable).with_name(name)
        return [executable, *(self._localise(component, word) for word in words)]

    def _localise(self, component, text):
        if text.isdigit():
            return str(self._ports.get((component, int(text)), text))
        if text.startswith("/"):
            return str(self._path(component, Path(text)))
        for service in self._manifests.of_kind("Service").values():
            text = text.replace(address_of(service), f"{HOST}:{self._ports[self._manifests.behind(service)]}")
        assert ".svc." not in text, f"{component} names an address that no Service has"
        return HOST if text == "0.0.0.0" else text

    def _path(self, component, path):
        if str(path) == _IMAGE_ENV["RUNSTEAD_PROJECT"]:
            return self.project
        mounts = self._manifests.container(component)["volumeMounts"]
        [mount] = [mount for mount in mounts if path.is_relative_to(mount["mountPath"])]
        folder = self._data_dir.path / f"{component}-{mount['name']}"
        if not folder.exists():
            folder.mkdir()
            for volume in self._manifests.pods[component]["spec"]["volumes"]:
                if volume["name"] == mount["name"] and "configMap" in volume:
                    for name, text in self._manifests.named("ConfigMap", volume["configMap"]["name"])["data"].items():
                        (folder / name).write_text(text)
        return folder / path.relative_to(mount["mountPath"])
