"""A stack in a terminal: a greeting, then the services' logs, until it is told to stop."""

import contextlib
import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from runstead._local.devstack import StackError
from runstead._local.devstack.data_dir import DEFAULT_DATA_DIR, DEFAULT_ORG
from runstead._local.devstack.ports import Ports
from runstead._local.devstack.stack import SERVICES, Plan, Stack
from runstead.internal.project import Project, ProjectError, find_project, load_project

_USUAL_PORT = 8080
_LINK_SECONDS = 30 * 86_400
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def run_in_foreground(project_file: Path | None, data_dir: Path, port: int | None, workers: int) -> None:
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
    with contextlib.suppress(KeyboardInterrupt), interruptible(), Stack(plan, say) as stack:
        print(_greeting(stack, project), flush=True)
        try:
            _relay_logs(stack)
        finally:
            say("Stopping; interrupt again not to wait for work in progress")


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


def _relay_logs(stack: Stack) -> NoReturn:
    with contextlib.ExitStack() as files:
        logs = {
            child.name: files.enter_context(child.log.open(encoding="utf-8", errors="replace"))
            for kind in SERVICES
            for child in stack.children[kind]
        }
        for log in logs.values():
            log.seek(0, os.SEEK_END)
        while True:
            for name, log in logs.items():
                for line in log.readlines():
                    say(f"{name:<10} | {line.rstrip()}")
            time.sleep(0.2)
