"""A stack in a terminal: a greeting, then the services' logs, until it is told to stop."""

import contextlib
import importlib.util
import os
import re
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from runstead._local.devstack import StackError
from runstead._local.devstack.data_dir import DEFAULT_DATA_DIR, DEFAULT_ORG
from runstead._local.devstack.dev_stack import DevStack
from runstead._local.devstack.ports import HOST, Ports
from runstead._local.devstack.reloading import Reloader
from runstead._local.devstack.stack import SERVICES, Plan, Stack
from runstead.internal.project import Project, ProjectError, find_project, load_project

_USUAL_PORT = 8080
_LINK_SECONDS = 30 * 86_400
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def run_in_foreground(
    project_file: Path | None, data_dir: Path, port: int | None, workers: int, *, reload: bool, debug_port: int
) -> None:
    if debug_port:
        _check_debugger(range(debug_port, debug_port + workers))
    try:
        project_file = project_file or find_project()
        project = load_project(project_file)
    except ProjectError as error:
        raise StackError(str(error)) from None
    for warning in project.warnings:
        say(f"warning: {warning}")
    plan = Plan(
        project_file,
        data_dir,
        port=_usual_port() if port is None else port,
        replicas={"worker": workers},
        env={"*": {"RUNSTEAD_LOG_FORMAT": os.environ.get("RUNSTEAD_LOG_FORMAT", "text")}},
    )
    say(f"Starting Runstead on {project_file}")
    stack, logs = DevStack(plan, say, forks=reload, debug_port=debug_port), _LogRelay()
    reloader = Reloader(stack, project, logs.say)
    with contextlib.suppress(KeyboardInterrupt), interruptible(), stack, logs:
        logs.start(stack)
        print(_greeting(stack, project), flush=True)
        try:
            if reload:
                _keep_reloading(reloader)
            while True:
                time.sleep(3600)
        finally:
            say("Stopping; interrupt again not to wait for work in progress")


def _keep_reloading(reloader: Reloader) -> None:
    try:
        reloader.watch()
    except Exception as error:  # noqa: BLE001 - as when the system has no watches left; the stack can do without
        say(f"Files cannot be watched, so nothing will be reloaded: {type(error).__name__}: {error}")


def _check_debugger(ports: range) -> None:
    if not importlib.util.find_spec("debugpy"):
        raise StackError("--debug-port needs debugpy. Install it with:\n\n    pip install debugpy")
    for port in ports:
        try:
            socket.create_server((HOST, port)).close()
        except (OSError, OverflowError):
            raise StackError(f"cannot listen on port {port}; choose another with --debug-port") from None


def say(line: str) -> None:
    """A terminal that has gone must not keep a child from being restarted or stopped."""
    with contextlib.suppress(OSError):
        print(printable(line), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM and a hang-up unwind the program as Ctrl-C does, which a shell turns off for a background job."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    before = {n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _usual_port() -> int:
    with contextlib.suppress(StackError), contextlib.closing(Ports()) as ports:
        return ports.reserve(_USUAL_PORT)
    return 0


def _greeting(stack: Stack, project: Project) -> str:
    url, data_dir = stack.gateway_urls[0], stack.data_dir
    # Nobody may approve a run of their own, so the command line, the console and the approver are three people.
    token = data_dir.token(DEFAULT_ORG, "console", ["admin", "approver"], seconds=_LINK_SECONDS)
    approver_token = data_dir.token(DEFAULT_ORG, "supervisor", ["approver", "auditor"], seconds=_LINK_SECONDS)
    where = "" if data_dir.path == DEFAULT_DATA_DIR.absolute() else f" --data-dir {shlex.quote(str(data_dir.path))}"
    agent = next(iter(project.agents), "AGENT")
    return f"""
Runstead is ready.

  Agents   {", ".join(project.agents) or "none"}
  REST     {url}
  gRPC     {stack.info()["grpc_address"]}
  Logs     {data_dir.logs}
  Console  {url}/console#token={token}

Nobody approves their own run. For one that you start in the console, open this in another tab:

  Approver {url}/console/inbox#token={approver_token}

Start a run from another terminal:

  runstead runs create {agent} "Refund order A-1001" --watch{where}

Get a token for your own program:

  runstead token --org {DEFAULT_ORG} --subject me --role user{where}
"""


class _LogRelay(contextlib.ExitStack):
    """Shows what the services write from `start` on."""

    def __init__(self) -> None:
        super().__init__()
        self._logs: dict[str, TextIO] = {}
        self._lock = threading.Lock()

    def start(self, stack: Stack) -> None:
        for child in (child for kind in SERVICES for child in stack.children[kind]):
            log = self._logs[child.name] = self.enter_context(child.log.open(encoding="utf-8", errors="replace"))
            log.seek(0, os.SEEK_END)
        stopping = threading.Event()

        def relay() -> None:
            while not stopping.wait(0.2):
                self._catch_up()

        (thread := threading.Thread(target=relay, daemon=True)).start()
        self.callback(thread.join, 1)
        self.callback(stopping.set)

    def say(self, line: str) -> None:
        """After all that the services have written so far."""
        self._catch_up()
        say(line)

    def _catch_up(self) -> None:
        with self._lock:
            for name, log in self._logs.items():
                for line in log.readlines():
                    say(f"{name:<10} | {line.rstrip()}")
