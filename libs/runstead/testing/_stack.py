"""The stack that a project's tests share: the stores, run-api, manifest, the dispatcher and a scripted worker."""

import contextlib
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from anyio.from_thread import start_blocking_portal

from runstead._local.devstack import StackError
from runstead._local.devstack.dev_stack import DevStack
from runstead._local.devstack.stack import Plan
from runstead.client import Client
from runstead.internal.project import Project, ProjectError, load_project
from runstead.testing._ledger import Ledger
from runstead.testing._script import Script, ScriptServer

Result = TypeVar("Result")

# Without these, the providers' classes refuse to be made, although no provider is ever called.
_PLACEHOLDERS = {
    **{f"{name}_API_KEY": "no-key-in-tests" for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "AZURE_OPENAI", "XAI")},
    **{f"{name}_API_KEY": "no-key-in-tests" for name in ("GROQ", "MISTRAL", "DEEPSEEK", "FIREWORKS", "TOGETHER")},
    "AWS_DEFAULT_REGION": "us-east-1",
}
_SERVICE_SETTINGS = {"RUNSTEAD_LOG_FORMAT": "text"}


def start_stack(project_file: Path, running: contextlib.ExitStack) -> "SuiteStack | str":
    """The stack, which lasts as long as `running`, or why it could not start."""
    try:
        project = load_project(project_file)
        home = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="runstead-testing-")))
        return running.enter_context(SuiteStack(project, home / "data", running.enter_context(ScriptServer())))
    except (ProjectError, StackError) as error:
        return str(error)


class SuiteStack(DevStack):
    """Its clients live on an event loop of their own, so a test may be sync or async."""

    def __init__(self, project: Project, data_dir: Path, server: ScriptServer) -> None:
        env = {"*": _SERVICE_SETTINGS, "worker": {"RUNSTEAD_TEST_URL": server.url}}
        plan = Plan(project.path, data_dir, replicas={"gateway": 0, "audit": 0}, env=env, grace_seconds=0.5)
        super().__init__(plan, worker_module="runstead.worker.local.testing")
        keys = {model.api_key_env: "no-key-in-tests" for model in project.models.values() if model.api_key_env}
        self._placeholders = {k: v for k, v in (_PLACEHOLDERS | keys).items() if not project.environment.get(k)}
        self._server = server
        self._token = ""
        self._workers_variables = _variables()
        self._connections = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            super().__enter__()
            opened.callback(super().__exit__)
            self._portal = opened.enter_context(start_blocking_portal())
            self._client, self.ledger = opened.enter_context(self._portal.wrap_async_context_manager(self._connect()))
            self._log = opened.enter_context(self.workers[0].log.open(encoding="utf-8", errors="replace"))
            self._log.seek(0, os.SEEK_END)
            self._connections = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.close()

    @property
    def script(self) -> Script:
        return self._server.script

    def begin_test(self, org_id: str) -> Script:
        self._server.script = Script(org_id)
        return self.script

    def wait_for(self, work: Callable[[], Awaitable[Result]]) -> Result:
        async def run() -> Result:
            return await work()

        return self._portal.call(run)

    def call_as(self, subject: str, roles: Sequence[str], request: Callable[[Client], Awaitable[Result]]) -> Result:
        self._token = self.data_dir.token(self.script.org_id, subject, roles)
        return self.wait_for(lambda: request(self._client))

    def follow_environment(self) -> None:
        """Start another worker if the test's variables differ from those that this one has. No run is running."""
        if (variables := _variables()) != self._workers_variables:
            [old] = self.workers
            with self.swapping_workers():
                self._workers_variables = variables
            self.supervisor.stop([old], 0)  # or it might yet take a run

    def show_workers_output(self) -> None:
        """pytest captures it, and shows it if the test fails."""
        sys.stderr.write(self._log.read())

    def _environment(self, kind: str, **own: object) -> dict[str, str]:
        env = super()._environment(kind, **own)
        return self._placeholders | env if kind in ("worker", "apply") else env

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[tuple[Client, Ledger]]:
        client = Client(self.wiring["RUN_API_ADDRESS"], lambda: self._token)
        async with client, Ledger.connect(self.wiring) as ledger:
            yield client, ledger


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
