"""The fixtures of `runstead.testing`. pytest loads this in every project, so it imports nothing until one is used."""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from runstead.testing import Runstead
    from runstead.testing._stack import SuiteStack

_FINAL_CHECK = pytest.StashKey[Callable[[], None]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("runstead_timeout_seconds", "How long the `runstead` fixture waits for runs to rest.", default="60")


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """pytest's own has run the test by now, and would have raised if it had failed."""
    __tracebackhide__ = True
    if check := item.stash.get(_FINAL_CHECK, None):
        check()


@pytest.fixture
def runstead_project(request: pytest.FixtureRequest) -> Path:
    """The project that `runstead` serves: the nearest one in or above the test's folder. Override it to choose."""
    from runstead.internal.project import ProjectError, find_project

    for folder in request.path.parents:
        with contextlib.suppress(ProjectError):
            return find_project(folder)
    pytest.fail(
        f"There is no runstead.yaml or langgraph.json in or above {request.path.parent}. "
        "Define a fixture `runstead_project` that returns its path.",
        pytrace=False,
    )


@pytest.fixture
def runstead_org() -> str:
    """The org of the test's runs. It is new for each test, so no business key, thread or signal is left over."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def _runstead_stacks() -> Iterator[Callable[[Path], SuiteStack | str]]:
    """Gives a project's stack, or why it did not start. Either way, it is started once."""
    from runstead.testing._stack import start_stack

    with contextlib.ExitStack() as running:

        @functools.cache
        def stack_for(project: Path) -> SuiteStack | str:
            return start_stack(project, running)

        yield stack_for


@pytest.fixture
def runstead(
    request: pytest.FixtureRequest,
    runstead_project: Path,
    runstead_org: str,
    _runstead_stacks: Callable[[Path], SuiteStack | str],
) -> Iterator[Runstead]:
    """Runs the project's agents on a real ledger, with a scripted model. See `runstead.testing.Runstead`."""
    from runstead.testing._runstead import serving_test

    stack = _runstead_stacks(Path(runstead_project).resolve())
    if isinstance(stack, str):
        pytest.fail(f"Runstead could not start: {stack}", pytrace=False)
    with serving_test(stack, runstead_org, float(request.config.getini("runstead_timeout_seconds"))) as served:
        request.node.stash[_FINAL_CHECK] = stack.script.check_faults_happened
        yield served
