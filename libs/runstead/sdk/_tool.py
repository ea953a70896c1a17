"""An effect as LangChain sees it. It validates its arguments and hands the call to the guard of the current run."""

import functools
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, Self

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import _get_runnable_config_param
from langchain_core.utils.pydantic import get_fields
from pydantic import SkipValidation
from pydantic.json_schema import SkipJsonSchema

from runstead.sdk._call import EffectRejected


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The options of `effect`."""

    key: Callable[..., object] | None = None
    approval: Callable[..., object] | bool = False
    idempotent: bool = False
    authorize: Callable[..., object] | None = None
    reconcile: Callable[..., object] | None = None
    timeout_seconds: float = 60
    # Needs approval unless the run's mode is `always_trust`.
    mcp: bool = False

    def __post_init__(self) -> None:
        for option in ("key", "authorize", "reconcile"):
            if not ((value := getattr(self, option)) is None or callable(value)):
                raise TypeError(f"effect: {option} must be a function of the tool's arguments, not {value!r}")
        if not (isinstance(self.approval, bool) or callable(self.approval)):
            raise TypeError(f"effect: approval must be True, False or a function, not {self.approval!r}")
        if not 0 < self.timeout_seconds < math.inf:
            raise ValueError(f"effect: timeout_seconds must be a positive number, not {self.timeout_seconds!r}")


@dataclass(frozen=True, kw_only=True)
class Request:
    name: str
    policy: Policy
    tool_call_id: str | None
    # What the caller sent, and the same once validated and with defaults. Neither holds what LangGraph injects.
    given: dict[str, Any]
    args: dict[str, Any]
    # The function, bound to those validated arguments.
    perform: Callable[[], object]


class Guard(Protocol):
    """Returns the effect's result, or raises `EffectRejected` with the reason why it was not performed."""

    async def call(self, request: Request) -> Any: ...

    def call_blocking(self, request: Request) -> Any: ...


GUARD: ContextVar[Guard] = ContextVar("runstead_guard")


class EffectTool(StructuredTool):
    policy: SkipJsonSchema[SkipValidation[Policy]]

    @classmethod
    def guarding(cls, tool: StructuredTool, policy: Policy) -> Self:
        if returns_more_than_a_result(tool):
            raise TypeError(f"effect: {tool.name} must return its result alone, not a Command or with an artifact")
        return cls(**{**dict(tool), "policy": policy, "metadata": {**(tool.metadata or {}), "runstead_effect": True}})

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        # StructuredTool would wait for a sync function in the default executor, which users' code can fill.
        return await BaseTool.ainvoke(self, input, config, **kwargs)

    def _to_args_and_kwargs(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> tuple[Any, Any]:
        """The one place where LangChain shows the input, its validated form and the call's id together."""
        if isinstance(tool_input, str):
            tool_input = dict.fromkeys(list(self.args)[:1], tool_input)
        _, validated = super()._to_args_and_kwargs(tool_input, tool_call_id)
        return (tool_input, validated, tool_call_id), {}

    def _run(self, *call: Any, config: RunnableConfig, **_: Any) -> Any:
        request = self._request(config, *call)
        try:
            return self._guard().call_blocking(request)
        except EffectRejected as rejection:
            return _tell_model(request, rejection)

    async def _arun(self, *call: Any, config: RunnableConfig, **_: Any) -> Any:
        request = self._request(config, *call)
        try:
            return await self._guard().call(request)
        except EffectRejected as rejection:
            return _tell_model(request, rejection)

    def _request(
        self, config: RunnableConfig, given: dict[str, Any], validated: dict[str, Any], tool_call_id: str | None
    ) -> Request:
        function = self.coroutine or self.func
        assert function is not None
        return Request(
            name=self.name,
            policy=self.policy,
            tool_call_id=tool_call_id,
            given={name: value for name, value in given.items() if name not in self._injected},
            args={name: value for name, value in validated.items() if name not in self._injected},
            perform=functools.partial(function, **validated, **dict.fromkeys(self._config_parameters, config)),
        )

    @functools.cached_property
    def _injected(self) -> frozenset[str]:
        if isinstance(self.args_schema, dict):
            return frozenset()
        return frozenset(get_fields(self.get_input_schema()).keys() - self.args.keys()) | self._injected_args_keys

    @functools.cached_property
    def _config_parameters(self) -> list[str]:
        function = self.coroutine or self.func
        return [name] if function and (name := _get_runnable_config_param(function)) else []

    def _guard(self) -> Guard:
        if (guard := GUARD.get(None)) is None:
            raise RuntimeError(
                f"{self.name} is an effect and was not called: only a Runstead run can record it. Inside a run, "
                "start threads with asyncio.to_thread or contextvars.copy_context().run, which carry the run along."
            )
        return guard


def returns_more_than_a_result(tool: BaseTool) -> bool:
    """The ledger keeps neither an artifact nor a `Command`, so it could not answer for such a tool."""
    function = getattr(tool, "coroutine", None) or getattr(tool, "func", None) or tool._run
    returned = str(getattr(function, "__annotations__", {}).get("return"))
    return tool.response_format != "content" or re.search(r"\bCommand\b", returned) is not None


def _tell_model(request: Request, rejection: EffectRejected) -> ToolMessage:
    if request.tool_call_id is None:
        raise rejection
    return ToolMessage(f"Error: {rejection}", tool_call_id=request.tool_call_id, name=request.name, status="error")
