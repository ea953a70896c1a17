"""Wires the processes together, starts them all at once, and stops them in order."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from runstead._local.devstack import StackError
from runstead._local.devstack.child import Child
from runstead._local.devstack.data_dir import DEFAULT_ORG, JWT_AUDIENCE, JWT_ISSUER, SECRET_SETTINGS, DataDir
from runstead._local.devstack.environment import environment
from runstead._local.devstack.links import Links
from runstead._local.devstack.nats import nats_servers, nats_url
from runstead._local.devstack.ports import HOST, Ports
from runstead._local.devstack.postgres import Postgres, note_needs
from runstead._local.devstack.programs import Say
from runstead._local.devstack.supervisor import Supervisor

SERVICES = ("worker", "run-api", "manifest", "audit", "dispatcher", "gateway")

_SCHEMAS = {"run-api": "run_api", "manifest": "manifest", "audit": "audit"}
# Workers hand their runs back through run-api, so they go first.
_STOP_ORDER = (("worker", "dispatcher"), ("gateway", "run-api", "manifest", "audit"), ("nats", "postgres"))
_RUNSTEAD = ("-P", "-m", "runstead.cli")
_START_SECONDS = 240


@dataclass(frozen=True)
class Plan:
    project: Path
    data_dir: Path
    port: int = 0
    """The first gateway's; 0 takes a free one."""
    replicas: Mapping[str, int] = field(default_factory=dict)
    """By service, or `nats`. The default is 1, and 0 leaves a service out."""
    env: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """More variables, by service, `migrate` or `apply`; those under `*` go to all of them."""
    grace_seconds: float = 25
    python: str = sys.executable
    """The services come from the Runstead that is installed for this interpreter."""
    proxied: bool = False
    """Whether the services reach each other and the stores through the proxies in `Stack.links`."""


class Stack:
    """Entering it returns once it can run a run. `say` is told what a person would want to know."""

    supervisor: Supervisor
    postgres: Postgres

    def __init__(self, plan: Plan, say: Say = lambda _: None) -> None:
        self.plan = plan
        self.data_dir = DataDir(plan.data_dir)
        self.children: dict[str, list[Child]] = {}
        self.wiring: dict[str, str] = {}
        self.ports = Ports()
        self.links = Links()
        self._say = say
        self._started = self._announced = False
        self._failure = ""

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as resources:
            lock = resources.enter_context(self.data_dir.claim())
            self.postgres = self._wire(resources.enter_context(contextlib.closing(self.ports)))
            if self.plan.proxied:
                everybody = [child for alike in self.children.values() for child in alike]
                resources.enter_context(self.links).interpose(everybody)
            self.supervisor = Supervisor(lock, self.data_dir.info_file, self._note_exit, self._announce)
            resources.callback(self.supervisor.close)
            self._start(self.postgres)
            resources.callback(self._stop)
            self._started = self._announced = True
            self._announce()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def gateway_urls(self) -> list[str]:
        return [f"http://{HOST}:{gateway.port}" for gateway in self.children["gateway"]]

    def wait_ready(self, children: Iterable[Child], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        for child in children:
            while not child.is_ready():
                self._pause()
                if time.monotonic() > deadline:
                    raise StackError(f"{child.name} was not ready after {seconds:.0f} s:\n{child.last_words()}")

    def use_postgres(self, server: Postgres) -> None:
        """Lead new connections to another server, as moving the database's name would."""
        self.postgres, self.children["postgres"] = server, [server]
        self.wiring.update(_database_urls(server))
        for proxy in self.links.find(callee="postgres"):
            proxy.target_port = server.port

    def info(self) -> dict[str, Any]:
        def first(kind: str) -> str | None:
            return next((f"{HOST}:{child.port}" for child in self.children[kind]), None)

        return {
            "gateway_url": next(iter(self.gateway_urls), None),
            "grpc_address": first("run-api"),
            "manifest_address": first("manifest"),
            "audit_address": first("audit"),
            "database_url": self.wiring["ADMIN_DATABASE_URL"],
            "nats_url": self.wiring["NATS_URL"],
            "project": self.wiring["PROJECT"],
            "metrics_ports": {kind: [child.probe_port for child in self.children[kind]] for kind in SERVICES},
            "supervisor_pid": os.getpid(),
            "pids": {kind: [pid for child in alike if (pid := child.pid)] for kind, alike in self.children.items()},
        }

    def _wire(self, ports: Ports) -> Postgres:
        plan, data_dir = self.plan, self.data_dir
        wanted = {kind: [0] * plan.replicas.get(kind, 1) for kind in SERVICES}
        if wanted["gateway"]:
            wanted["gateway"][0] = plan.port
        listening = {kind: [ports.reserve(port) for port in wanted[kind]] for kind in reversed(SERVICES)}
        note_needs(plan.project, data_dir)
        postgres = Postgres(data_dir, ports.reserve(), self._say)
        nats = nats_servers(data_dir, plan.replicas.get("nats", 1), ports, self._say)
        self.wiring = {
            **{name: data_dir.secrets[name] for name in SECRET_SETTINGS},
            **_database_urls(postgres),
            **{
                f"{role.upper()}_ADDRESS": _target(listening[kind] or [ports.reserve()])
                for kind, role in _SCHEMAS.items()
            },
            "NATS_URL": ",".join(nats_url(data_dir, server.port) for server in nats),
            "NATS_REPLICAS": str(min(len(nats), 3)),
            "JWT_ISSUER": JWT_ISSUER,
            "JWT_AUDIENCE": JWT_AUDIENCE,
            "AUTH_ORG": DEFAULT_ORG,
            "PROJECT": str(plan.project.absolute()),
        }
        self.children = {"postgres": [postgres], "nats": nats, **{kind: [] for kind in SERVICES}}
        for kind in SERVICES:
            database = {"DATABASE_URL": postgres.url(_SCHEMAS[kind])} if kind in _SCHEMAS else {}
            for replica, port in enumerate(listening[kind]):
                self.children[kind].append(self._service(kind, replica, port, **database))
        return postgres

    def _service(self, kind: str, replica: int, port: int, **own: object) -> Child:
        probe_port = self.ports.reserve()
        env = self._environment(kind, HOST=HOST, PORT=port, METRICS_PORT=probe_port, **own)
        command = [self.plan.python, *_RUNSTEAD, "serve", kind]
        return Child(kind, replica, command, env, self.data_dir.logs, port=port, probe_port=probe_port)

    def _command(self, name: str, *arguments: str) -> Child:
        line = [self.plan.python, *_RUNSTEAD, name, *arguments]
        return Child(name, 0, line, self._environment(name), self.data_dir.logs)

    def _environment(self, kind: str, **own: object) -> dict[str, str]:
        return {**environment(kind, self.wiring, own), **self.plan.env.get("*", {}), **self.plan.env.get(kind, {})}

    def _start(self, postgres: Postgres) -> None:
        """Services wait for what they need by themselves, so their imports overlap with the database's start."""
        others = [child for alike in self.children.values() for child in alike if child is not postgres]
        for child in others:
            if child.kind != "worker":
                self.supervisor.keep(child)
        postgres.prepare()
        postgres.end_orphans()
        self.supervisor.keep(postgres)
        self._start_workers()
        self.wait_ready([postgres])
        self._run("migrate")
        if manifests := self.children["manifest"]:
            self.wait_ready(manifests)
            self._run("apply", self.wiring["PROJECT"])
        self.wait_ready(others)

    def _start_workers(self) -> None:
        for worker in self.children["worker"]:
            self.supervisor.keep(worker)

    def _run(self, command: str, *arguments: str) -> None:
        self.supervisor.run(self._command(command, *arguments), meanwhile=self._pause)

    def _pause(self) -> None:
        if self._failure:
            raise StackError(self._failure)
        time.sleep(0.02 if self._started else 0.05)

    def _stop(self) -> None:
        self._announced = False
        self.data_dir.info_file.unlink(missing_ok=True)
        for kinds in _STOP_ORDER:
            self.supervisor.stop([child for kind in kinds for child in self.children[kind]], self.plan.grace_seconds)

    def _note_exit(self, child: Child, status: int) -> None:
        if self._started:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            self._say(f"{child.name} {how}; starting it again")
        elif not self._failure:
            self._failure = f"{child.kind} could not start:\n{child.last_words()}"

    def _announce(self) -> None:
        if self._announced:
            # A full disk or a deleted folder must not end the thread that restarts a child.
            with contextlib.suppress(OSError):
                self.data_dir.announce(self.info())


def _database_urls(postgres: Postgres) -> dict[str, str]:
    urls = {f"{role.upper()}_DATABASE_URL": postgres.url(role) for role in _SCHEMAS.values()}
    return {**urls, "ADMIN_DATABASE_URL": postgres.url()}


def _target(ports: list[int]) -> str:
    addresses = [f"{HOST}:{port}" for port in ports]
    return addresses[0] if len(addresses) == 1 else f"ipv4:{','.join(addresses)}"
