"""What is asked of an effect's own options before the ledger is: who may call it, what it is, who must approve."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from runstead.internal.limits import MAX_BODY_BYTES, scrub
from runstead.internal.v1.effect_pb2 import Claim
from runstead.sdk._guard import Request
from runstead.v1.run_pb2 import ToolApprovalMode
from runstead.v1.trace_pb2 import CallStatus
from runstead.worker.effects.digests import exact_digest, format_1_digest, is_displayed_in_part
from runstead.worker.effects.functions import Raised, Returned
from runstead.worker.sanitize import describe, exact_json

_MAX_SCHEMA_CHARS = 64 * 1024

# Calls one of the effect's functions, under its time-out.
Run = Callable[[Callable[[], object]], Awaitable[Returned | Raised]]


@dataclasses.dataclass
class NotPerformed(Exception):
    """How a call that had no effect ends in the trace, and what the model is told."""

    status: CallStatus.ValueType
    reason: str


async def admit(request: Request, mode: ToolApprovalMode.ValueType, run: Run) -> Claim:
    """Return the options' part of the call's claim. An option that fails never lets the call through."""
    policy = request.policy
    if len(exact_json(request.args).encode()) > MAX_BODY_BYTES:
        raise _failed(f"its arguments are over {MAX_BODY_BYTES} bytes")
    if not _is_storable(request.args):
        raise _failed("its arguments contain NaN, an infinity, NUL or half a surrogate pair")
    if policy.authorize is not None:
        match await run(functools.partial(policy.authorize, **request.args)):
            case Raised(error):
                raise _failed(f"its authorize failed with {type(error).__name__}") from error
            case Returned(allowed) if not allowed:
                raise NotPerformed(CallStatus.CALL_STATUS_DENIED, "The user is not allowed to do this.")

    claim = Claim(
        needs_approval=policy.approval is True
        or mode == ToolApprovalMode.TOOL_APPROVAL_MODE_ALWAYS_ASK
        or (policy.mcp and mode != ToolApprovalMode.TOOL_APPROVAL_MODE_ALWAYS_TRUST),
        undoes=policy.undoes or "",
    )
    option = "key"

    async def ask_options() -> None:
        """These are expected to be quick, so even plain functions are called on the graph loop, in one visit."""
        nonlocal option
        if policy.key is not None and (key := await _answer_of(policy.key, request)) is not None:
            claim.key_digest, claim.exact_key_digest = format_1_digest(key), exact_digest(key)
            claim.key_digest_is_partial = is_displayed_in_part(key)
        option = "approval"
        if callable(policy.approval) and await _answer_of(policy.approval, request):
            claim.needs_approval = True

    if (policy.key or callable(policy.approval)) and isinstance(outcome := await run(ask_options), Raised):
        raise _failed(f"its {option} failed with {describe(outcome.error)}") from outcome.error
    if claim.needs_approval and (schema := request.args_schema()) is not None:
        claim.args_schema_json = text if len(text := exact_json(schema)) <= _MAX_SCHEMA_CHARS else ""
    return claim


async def _answer_of(option: Callable[..., object], request: Request) -> Any:
    answer = option(**request.args)
    return await answer if inspect.isawaitable(answer) else answer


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
