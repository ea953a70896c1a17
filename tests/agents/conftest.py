"""A worker's assembler in the test's own process, for what needs no run."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
from unittest import mock

import pytest

from runstead._local.devstack.ports import Ports
from runstead.internal.project import load_project
from runstead.internal.v1.lease_pb2 import AgentPin, Fence, Lease
from runstead.internal.v1.resolve_pb2 import ResolvedAgent
from runstead.worker.agents import Assembler
from runstead.worker.project import load_code
from tests.harness import RUNSTEAD


class Loaded:
    def __init__(self, path, code_revision):
        self.project = load_project(path)
        self.assembler = Assembler(self.project, load_code(self.project), code_revision)

    async def assemble(self, slug="agent", org="acme", **chosen):
        resolved = ResolvedAgent(pin=AgentPin(version=1), definition_json=self.project.agents[slug].model_dump_json())
        return await self.assembler.assemble(resolved, Lease(agent=slug, fence=Fence(org_id=org), **chosen))

    async def manifest(self, slug="agent", **chosen):
        return json.loads((await self.assemble(slug, **chosen)).manifest_json)


@pytest.fixture
async def load(tmp_path):
    """Writes files by path into a new folder, and loads the project there as a new worker would."""
    loaded = []

    def forget_modules():
        for name, module in list(sys.modules.items()):
            places = [getattr(module, "__dict__", {}).get(key) for key in ("__file__", "__path__")]
            if str(tmp_path) in str(places):
                del sys.modules[name]

    def load(files, code_revision=None):
        forget_modules()
        folder = tmp_path / f"project{len(list(tmp_path.iterdir()))}"
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text) if isinstance(text, str) else json.dumps(text))
        loaded.append(Loaded(folder, code_revision))
        return loaded[-1]

    with mock.patch.dict(os.environ), mock.patch.object(sys, "path", list(sys.path)):
        yield load
        for one in loaded:
            await one.assembler.aclose()
        forget_modules()


@pytest.fixture
def reserve_port():
    with contextlib.closing(Ports()) as ports:
        yield ports.reserve


@pytest.fixture
def start_worker(tmp_path, reserve_port):
    """Starts a worker on a project of these files, with nothing to connect to. Returns it once it has ended."""

    def start(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        settings = {
            "PROJECT": str(tmp_path),
            "METRICS_PORT": str(reserve_port()),
            "WORKER_TOKEN": "t" * 32,
            "NATS_URL": f"nats://127.0.0.1:{reserve_port()}",
            "RUN_API_ADDRESS": f"127.0.0.1:{reserve_port()}",
            "MANIFEST_ADDRESS": f"127.0.0.1:{reserve_port()}",
        }
        env = {**os.environ, **{f"RUNSTEAD_{name}": value for name, value in settings.items()}}
        return subprocess.run([*RUNSTEAD, "serve", "worker"], env=env, capture_output=True, text=True, timeout=60)

    return start
