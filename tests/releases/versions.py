"""The old and the new Runstead, and stacks that mix them."""

import contextlib
import functools
import os
import subprocess
import sys
from pathlib import Path

from runstead._local.devstack.stack import SERVICES

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
ALL_BUT_WORKERS = [kind for kind in SERVICES if kind != "worker"]

NESTINGS = ("node", "subgraph", "unsaved-subgraph", "unsaved-subgraph-per-payment", "one-task", "task-per-payment")
_GRAPHS = (*NESTINGS, "loop", "fan-out", "notes")
_SHOP = {
    "fragments": ["base"],
    "files": {name: (PROGRAMS / name).read_text() for name in ("shop.py", "references.py")},
    "extra": {
        "graphs": {name: f"./shop.py:{name.replace('-', '_')}" for name in _GRAPHS},
        "agents": {name: {"graph": name} for name in _GRAPHS},
    },
    "lease_seconds": 5,
}


@functools.cache
def python(version):
    """The interpreter that has this version installed."""
    return sys.executable if version == "new" else f"{output_of(CHECKOUT / 'scripts/install-release')}/bin/python"


def runstead(version):
    return [python(version), "-P", "-m", "runstead.cli"]


def output_of(*command, status=0, **variables):
    done = subprocess.run(command, capture_output=True, text=True, timeout=280, env={**os.environ, **variables})
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout.strip()


def shop_stack(private_stack, version, worker_env=(), **options):
    """A stack of one version. In a run's trace, each attempt's `code_revision` is the version of its worker."""
    env = {"worker": {"RUNSTEAD_CODE_REVISION": version, **dict(worker_env)}}
    return private_stack(**_SHOP, python=python(version), env=env, **options)


def migrate(stack):
    urls = {f"RUNSTEAD_{name}": url for name, url in stack.wiring.items() if name.endswith("_DATABASE_URL")}
    output_of(*runstead("new"), "migrate", **urls)


def assign(child, version):
    """Takes effect when the process is next started."""
    child.command = [*runstead(version), "serve", child.kind]
    child.env["RUNSTEAD_CODE_REVISION"] = version


def replace(stack, kinds, version):
    for kind in kinds:
        for child in stack.children[kind]:
            assign(child, version)
        stack.kill(kind)
    stack.ready(*kinds)


@contextlib.contextmanager
def worker_replaced(stack, version, replica=0):
    """Kills the worker, and starts one of this version when the block ends."""
    assign(stack.children["worker"][replica], version)
    with stack.down("worker", replica):
        yield
