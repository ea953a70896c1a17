"""Makes every chat model in the worker stream, if that loses nothing.

A callback handler can ask LangChain to stream, but only for all models at once, and it never sees the model. A
`ChatOpenAI` with its own `base_url` would then stop reporting usage. So this wraps one of LangChain's
private methods.
"""

from functools import cache
from importlib import import_module
from typing import Any

from langchain_core.language_models import BaseChatModel

from runstead.worker.models.keys import note_keys

# Where a reply's first chunk carries usage that must stay out of LangChain's own sum.
OPENING_USAGE = "runstead_opening_usage"


@cache
def stream_where_possible() -> None:
    decide = BaseChatModel._should_stream

    def should_stream(self: BaseChatModel, **call: Any) -> bool:
        note_keys(self)  # nothing else in the worker ever sees an own graph's model
        _fill_in_defaults(self)
        if _loses_nothing(self, call):
            call.setdefault("stream", True)
        return decide(self, **call)

    BaseChatModel._should_stream = should_stream  # type: ignore[method-assign]


def _fill_in_defaults(model: BaseChatModel) -> None:
    """Both providers' classes ask for usage, and notice a cut stream, only at the provider's own address."""
    families = _families(type(model))
    if "langchain_anthropic" in families:
        import_module("runstead.worker.models.anthropic").keep_opening_usage()
    elif "langchain_openai" not in families:
        return
    for setting in ("stream_usage", "require_finish_signal"):
        if getattr(model, setting) is None:
            setattr(model, setting, True)


def _loses_nothing(model: BaseChatModel, call: dict[str, Any]) -> bool:
    # LangChain's fake models drop tool calls and usage when they stream.
    if type(model)._stream.__module__.endswith(".fake_chat_models"):
        return False
    settings = vars(model) | call
    return settings.get("stream_usage") is not False and (settings.get("n") or 1) == 1 and "response_format" not in call


@cache
def _families(kind: type) -> frozenset[str]:
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)
