"""What a replay must know about an ordinary tool in order to answer for it, and the place where it does so."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any

from langchain_core.tools import BaseTool, InjectedToolArg, tool

# Gets a tool, its input and the model's id for the call. Returns None to let the tool run, or else what answers for it.
Interceptor = Callable[[BaseTool, str | dict[str, Any], str | None], Callable[[], Any] | None]

INTERCEPTOR: ContextVar[Interceptor] = ContextVar("runstead_tool_interceptor")


def visible_args(called: BaseTool, tool_input: str | dict[str, Any]) -> str | dict[str, Any]:
    """The input as callbacks see it, and so as the ledger has it: without what LangGraph has injected."""
    return called._filter_injected_args(tool_input) if isinstance(tool_input, dict) else tool_input


def function_of(called: BaseTool) -> object:
    return getattr(called, "coroutine", None) or getattr(called, "func", None) or called._run


@functools.cache
def install() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    def answer_for(called: BaseTool, tool_input: Any, options: dict[str, Any]) -> Callable[[], Any] | None:
        intercept = INTERCEPTOR.get(None)
        return intercept(called, tool_input, options.get("tool_call_id")) if intercept else None

    def intercepted_run(called: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        answer = answer_for(called, tool_input, options)
        return answer() if answer else run(called, tool_input, *args, **options)

    async def intercepted_arun(called: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        answer = answer_for(called, tool_input, options)
        return answer() if answer else await arun(called, tool_input, *args, **options)

    BaseTool.run, BaseTool.arun = intercepted_run, intercepted_arun  # type: ignore[method-assign, assignment]


async def probe() -> None:
    @tool
    def look(shown: int, hidden: Annotated[int, InjectedToolArg]) -> str:
        """Look."""
        return "the tool ran"

    install()
    token = INTERCEPTOR.set(lambda called, tool_input, _: lambda: visible_args(called, tool_input))
    try:
        answers = [look.invoke({"shown": 1, "hidden": 2}), await look.ainvoke({"shown": 1, "hidden": 2})]
    finally:
        INTERCEPTOR.reset(token)
    if answers != [{"shown": 1}] * 2:
        raise RuntimeError(f"a tool that was to be intercepted answered {answers}")
