"""What a test holds. Whatever can set a run going returns only when all the test's runs are at rest again."""

import contextlib
import typing
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from runstead import client
from runstead.client import Client, Decision, Pending, RunError, RunStatus, Trace, Wait
from runstead.testing._script import Effect, Fault, KillPoint, Reply
from runstead.testing._stack import SuiteStack

Result = TypeVar("Result")

# pytest leaves this module's frames out of a failure's traceback.
__tracebackhide__ = True


class _Session:
    """One test's use of the stack."""

    def __init__(self, stack: SuiteStack, org_id: str, patience_seconds: float) -> None:
        self.stack = stack
        self.script = stack.begin_test(org_id)
        self._patience_seconds = patience_seconds

    def read(self, request: Callable[[Client], Awaitable[Result]]) -> Result:
        return self.stack.call_as("admin", ["admin"], request)

    def act(self, subject: str, roles: Sequence[str], request: Callable[[Client], Awaitable[Result]]) -> Result:
        self.stack.follow_environment()
        result = self.stack.call_as(subject, roles, request)
        self.pass_time(timedelta())
        return result

    def pass_time(self, span: timedelta) -> None:
        stack = self.stack
        stack.follow_environment()
        try:
            stack.wait_for(lambda: stack.ledger.skip(self.script.org_id, span, self._patience_seconds))
        except TimeoutError:
            limit = f"{self._patience_seconds:g} s (pytest's option runstead_timeout_seconds)"
            raise AssertionError(f"A run was still at work after {limit}.") from None
        finally:
            stack.show_workers_output()
        self.script.check_model_was_answered()


class Run:
    """A run that a test has started. Its properties are read from the ledger each time."""

    def __init__(self, session: _Session, created: client.Run) -> None:
        self.run_id = created.run_id
        self.thread_id = created.thread_id
        self._session = session

    def __repr__(self) -> str:
        with contextlib.suppress(Exception):  # the test may be over
            run = self.record
            return f"<Run {run.status}: {run.error or run.pending or run.waits or run.output}>"
        return f"<Run {self.run_id}>"

    @property
    def record(self) -> client.Run:
        """All that the API says of it."""
        return self._session.read(lambda api: api.get(self.run_id))

    @property
    def status(self) -> RunStatus:
        """`queued` while it waits for a timer or a signal."""
        return self.record.status

    @property
    def output(self) -> Any:
        return self.record.output

    @property
    def error(self) -> RunError | None:
        return self.record.error

    @property
    def pending(self) -> list[Pending]:
        """The approvals, questions and unknown effects that wait for a person."""
        return self.record.pending

    @property
    def waits(self) -> list[Wait]:
        """The timers and signals that it waits for."""
        return self.record.waits

    @property
    def trace(self) -> Trace:
        """Its attempts, steps and calls, with each prompt that the model was sent."""
        return self._session.read(lambda api: api.trace(self.run_id))

    def approve(self, pending: Pending | None = None, *, args: dict[str, Any] | None = None) -> None:
        """With `args`, the call is made with those instead. `pending` is needed only to choose among several."""
        self._decide("approval", pending, "approve", args=args)

    def reject(self, pending: Pending | None = None, *, comment: str | None = None) -> None:
        self._decide("approval", pending, "reject", comment=comment)

    def answer(self, value: Any, pending: Pending | None = None) -> None:
        """Answer an `interrupt()`."""
        self._decide("input", pending, "answer", value=value)

    def resolve(self, pending: Pending | None = None, *, happened: bool, result: Any = None) -> None:
        """Say what became of an unknown effect."""
        self._decide("unknown_effect", pending, "happened" if happened else "not_happened", value=result)

    def cancel(self) -> None:
        self._session.act("admin", ["admin"], lambda api: api.cancel(self.run_id))

    def _decide(self, kind: str, pending: Pending | None, decision: Decision, **details: Any) -> None:
        candidates = [pending] if pending else [one for one in self.pending if one.kind == kind]
        if len(candidates) != 1:
            raise AssertionError(f"The run has {len(candidates)} pending of the kind {kind!r}, not one: {self!r}")
        pending_id = candidates[0].pending_id
        self._session.act(
            "supervisor", ["approver", "admin"], lambda api: api.resume(self.run_id, pending_id, decision, **details)
        )


class Runstead:
    """The project, served for one test. The fixture `runstead` gives one."""

    def __init__(self, session: _Session) -> None:
        self._session = session

    def script_model(self, *replies: Reply) -> None:
        """Add replies, which all the project's chat models give in turn. No provider is called.

        A call that is made again, because its node runs again after a kill or a pause, gets the reply that it had.
        """
        for reply in replies:
            self._session.script.add_reply(reply)

    def start(
        self,
        agent: str,
        input: str | dict[str, Any],
        *,
        thread_id: str | None = None,
        context: dict[str, Any] | None = None,
        start_at: datetime | None = None,
        user: str = "user",
        roles: Sequence[str] = ("user",),
    ) -> Run:
        """Create a run as `user`, and let it go until it has ended or must wait."""

        def create(api: Client) -> Awaitable[client.Run]:
            return api.create(agent, input, thread_id=thread_id, context=context, start_at=start_at)

        return Run(self._session, self._session.act(user, roles, create))

    def effects(self, tool: str | None = None) -> list[Effect]:
        """Each time that an effect's function has run and returned in this test, whatever the ledger knows of it."""
        return [effect for effect in self._session.script.effects if tool in (None, effect.tool)]

    def lose_reply(self, tool: str | None = None) -> None:
        """The next time that the effect's function returns, its result is lost, as if the call had timed out."""
        self._session.script.faults.append(Fault("reply", tool))

    def kill_worker(self, at: KillPoint, tool: str | None = None) -> None:
        """Send the worker SIGKILL, the next time that a call of the effect gets that far. Another takes over."""
        if at not in (points := typing.get_args(KillPoint)):
            raise ValueError(f"the worker can be killed at {', '.join(points)}; not at {at!r}")
        self._session.script.faults.append(Fault(at, tool))

    def signal(self, name: str, value: Any = None) -> None:
        """Send what `wait_for_signal(name)` returns. If no run waits for it yet, it is kept."""
        self._session.act("integration", ["integration"], lambda api: api.signal(name, value))

    def skip_time(self, span: timedelta | float) -> None:
        """Let a time span, or a number of seconds, pass for timers, time-outs, expiries and `start_at`."""
        span = span if isinstance(span, timedelta) else timedelta(seconds=span)
        if span < timedelta():
            raise ValueError("time cannot be skipped backwards")
        self._session.pass_time(span)


@contextlib.contextmanager
def serving_test(stack: SuiteStack, org_id: str, patience_seconds: float) -> Iterator[Runstead]:
    session = _Session(stack, org_id, patience_seconds)

    async def cancel_what_is_left(api: Client) -> None:
        for run in [run async for run in api.runs() if not run.ended]:
            await api.cancel(run.run_id)

    try:
        yield Runstead(session)
    finally:
        session.read(cancel_what_is_left)
