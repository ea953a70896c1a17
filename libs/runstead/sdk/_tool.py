"""An effect as LangChain sees it. It validates its arguments and hands the call to the guard of the current run."""

import contextlib
import functools
import inspect
import json
import re
import typing
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Self

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel, PydanticUserError, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from runstead.sdk._call import EffectRejected
from runstead.sdk._guard import GUARD, Guard, Noted, Policy, Request

# The input before validation and the model's id for the call, neither of which LangChain passes from `run` to `_run`.
_GIVEN: ContextVar[tuple[dict[str, Any], str | None]] = ContextVar("runstead_given")


class EffectTool(StructuredTool):
    policy: SkipJsonSchema[SkipValidation[Policy]]

    @classmethod
    def guarding(cls, function: Callable[..., Any] | StructuredTool, policy: Policy) -> Self:
        if isinstance(function, StructuredTool):
            tool = function
        elif inspect.iscoroutinefunction(function):
            tool = StructuredTool.from_function(coroutine=function)
        else:
            tool = StructuredTool.from_function(function)
        if returns_more_than_a_result(tool, tool.coroutine or tool.func):
            raise TypeError(f"effect: {tool.name} must return its result alone, not a Command or with an artifact")
        return cls(**{**dict(tool), "policy": policy, "metadata": {**(tool.metadata or {}), "runstead_effect": True}})

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        # StructuredTool would wait for a sync function in the default executor, which users' code can fill.
        return await BaseTool.ainvoke(self, input, config, **kwargs)

    def run(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        with self._given(tool_input, options.get("tool_call_id")) as given:
            return super().run(given, *args, **options)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **options: Any) -> Any:
        with self._given(tool_input, options.get("tool_call_id")) as given:
            return await super().arun(given, *args, **options)

    # LangChain finds the config's parameter by its type. Its name leaves `config` free for an argument.
    def _run(self, /, *, runnable_config: RunnableConfig, **validated: Any) -> Any:  # type: ignore[override]
        request = self._request(runnable_config, validated)
        try:
            return _reply(request, self._guard().call_blocking(request))
        except EffectRejected as rejection:
            return _tell_model(request, rejection)

    async def _arun(self, /, *, runnable_config: RunnableConfig, **validated: Any) -> Any:  # type: ignore[override]
        request = self._request(runnable_config, validated)
        try:
            return _reply(request, await self._guard().call(request))
        except EffectRejected as rejection:
            return _tell_model(request, rejection)

    @contextlib.contextmanager
    def _given(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> Iterator[dict[str, Any]]:
        given = dict.fromkeys(list(self.args)[:1], tool_input) if isinstance(tool_input, str) else tool_input
        token = _GIVEN.set((given, tool_call_id))
        try:
            yield given
        finally:
            _GIVEN.reset(token)

    def _request(self, config: RunnableConfig, validated: dict[str, Any]) -> Request:
        given, tool_call_id = _GIVEN.get()
        return Request(
            name=self.name,
            policy=self.policy,
            tool_call_id=tool_call_id,
            given={name: value for name, value in given.items() if name not in self._injected},
            args={name: value for name, value in validated.items() if name not in self._injected},
            perform=functools.partial(self._function, **validated, **dict.fromkeys(self._config_parameters, config)),
            args_schema=lambda: self._json_schema,
            with_args=functools.partial(self._request_with, config, validated, given, tool_call_id),
        )

    def _request_with(
        self,
        config: RunnableConfig,
        validated: dict[str, Any],
        given: dict[str, Any],
        tool_call_id: str | None,
        args: dict[str, Any],
    ) -> Request:
        """Whatever was injected into the first call stays as it is."""
        changed = args | {name: value for name, value in given.items() if name in self._injected}
        validator = _Validator(name=self.name, description="", args_schema=self.args_schema)
        validator.run(changed, tool_call_id=tool_call_id)
        injected = {name: value for name, value in validated.items() if name in self._injected}
        with self._given(changed, tool_call_id):
            return self._request(config, validator.validated | injected)

    @functools.cached_property
    def _json_schema(self) -> dict[str, Any] | None:
        schema = self.tool_call_schema
        if isinstance(schema, dict):
            return schema
        try:
            return schema.model_json_schema() if issubclass(schema, BaseModel) else schema.schema()
        except (PydanticUserError, TypeError, ValueError):  # a tool that only code calls may take anything
            return None

    @property
    def _function(self) -> Callable[..., Any]:
        function = self.coroutine or self.func
        assert function is not None
        return function

    @functools.cached_property
    def _injected(self) -> frozenset[str]:
        """The parameters that no model is shown."""
        if isinstance(self.args_schema, dict):
            return frozenset()
        parameters = inspect.signature(self._function).parameters.values()
        named = {one.name for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
        return frozenset((named | get_fields(self.get_input_schema()).keys()) - self.args.keys())

    @functools.cached_property
    def _config_parameters(self) -> list[str]:
        function = self._function.func if isinstance(self._function, functools.partial) else self._function
        with contextlib.suppress(NameError, TypeError):  # annotations that exist only for a type checker
            return [name for name, hint in typing.get_type_hints(function).items() if hint is RunnableConfig]
        return []

    def _guard(self) -> Guard:
        if (guard := GUARD.get(None)) is None:
            raise RuntimeError(
                f"{self.name} is an effect and was not called: only a Runstead run can record it. Inside a run, "
                "start threads with asyncio.to_thread or contextvars.copy_context().run, which carry the run along."
            )
        return guard


class _Validator(BaseTool):
    """Has LangChain validate arguments just as for a real call, and keeps them."""

    validated: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it

    def _run(self, /, **validated: Any) -> None:
        self.validated = validated


def returns_more_than_a_result(tool: BaseTool, function: object) -> bool:
    """The ledger keeps neither an artifact nor a `Command`, so it could not answer for such a tool."""
    returned = str(getattr(function, "__annotations__", {}).get("return"))
    return tool.response_format != "content" or re.search(r"\bCommand\b", returned) is not None


def _reply(request: Request, outcome: Any) -> Any:
    if not isinstance(outcome, Noted):
        return outcome
    if request.tool_call_id is None:
        return outcome.result
    match outcome.result:
        case [{"type": "text" | "image"}, *_] as blocks:
            return [{"type": "text", "text": outcome.note}, *blocks]
        case str(text):
            return f"{outcome.note}\n{text}"
    return f"{outcome.note}\n{json.dumps(outcome.result, ensure_ascii=False)}"


def _tell_model(request: Request, rejection: EffectRejected) -> ToolMessage:
    if request.tool_call_id is None:
        raise rejection
    return ToolMessage(f"Error: {rejection}", tool_call_id=request.tool_call_id, name=request.name, status="error")
