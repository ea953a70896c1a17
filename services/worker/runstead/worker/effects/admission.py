"""What is asked of an effect's own options before the ledger is: who may call it, what it is, who must approve."""

import asyncio
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable

from pydantic import BaseModel

from runstead.internal.limits import MAX_BODY_BYTES, scrub
from runstead.internal.v1.effect_pb2 import Claim
from runstead.sdk import Call
from runstead.sdk._call import CALL
from runstead.sdk._tool import Request
from runstead.v1.run_pb2 import ToolApprovalMode
from runstead.v1.trace_pb2 import CallStatus
from runstead.worker.effects import functions
from runstead.worker.effects.identity import digest
from runstead.worker.sanitize import describe, exact_json


@dataclasses.dataclass
class NotPerformed(Exception):
    """How a call that had no effect ends in the trace, and what the model is told."""

    status: CallStatus.ValueType
    reason: str


async def admit(request: Request, caller: Call, mode: ToolApprovalMode.ValueType) -> Claim:
    """Return the call's claim, less its `call`. An option that fails never lets the call through."""
    policy = request.policy
    if len(exact_json(request.args).encode()) > MAX_BODY_BYTES:
        raise _failed(f"its arguments are over {MAX_BODY_BYTES} bytes")
    if not _is_storable(request.args):
        raise _failed("its arguments contain NaN, an infinity, NUL or half a surrogate pair")
    if policy.authorize is not None:
        match await functions.run(functools.partial(policy.authorize, **request.args), caller, policy.timeout_seconds):
            case functions.Raised(error):
                raise _failed(f"its authorize failed with {type(error).__name__}") from error
            case functions.Returned(allowed) if not allowed:
                raise NotPerformed(CallStatus.CALL_STATUS_DENIED, "The user is not allowed to do this.")

    async def ask(option: str, function: Callable[..., object]) -> object:
        token = CALL.set(caller)
        try:
            answer = function(**request.args)
            return await asyncio.wait_for(answer, policy.timeout_seconds) if inspect.isawaitable(answer) else answer
        except Exception as error:
            raise _failed(f"its {option} failed with {describe(error)}") from error
        finally:
            CALL.reset(token)

    key = None if policy.key is None else await ask("key", policy.key)
    asks = policy.approval if isinstance(policy.approval, bool) else bool(await ask("approval", policy.approval))
    return Claim(
        args_digest=digest(request.args),
        key_digest=b"" if key is None else digest(key),
        needs_approval=asks
        or mode == ToolApprovalMode.TOOL_APPROVAL_MODE_ALWAYS_ASK
        or (policy.mcp and mode != ToolApprovalMode.TOOL_APPROVAL_MODE_ALWAYS_TRUST),
        timeout_seconds=policy.timeout_seconds,
    )


def _is_storable(value: object) -> bool:
    """The ledger would show an approver something else. NaN also slips past a test such as `amount > 10_000`."""
    match value:
        case float():
            return math.isfinite(value)
        case str():
            return scrub(value) == value
        case dict():
            return all(map(_is_storable, value.items()))
        case list() | tuple() | set() | frozenset() | BaseModel():
            return all(map(_is_storable, value))
    return not dataclasses.is_dataclass(value) or _is_storable(getattr(value, "__dict__", None))


def _failed(cause: str) -> NotPerformed:
    return NotPerformed(CallStatus.CALL_STATUS_FAILED, f"The tool was not called: {cause}")
