"""The signature and the annotations of a tool, a model or a checkpointer are read anew for each call."""

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.language_models import chat_models
from langchain_core.tools import base, structured
from langgraph.pregel import _loop

_READERS = {
    "_signature_parameters": (chat_models, base, structured),
    "_get_runnable_config_param": (base, structured),
    "get_all_basemodel_annotations": (base,),
    "put_writes_accepts_task_path": (_loop,),
}


def inspect_functions_once() -> None:
    for name, modules in _READERS.items():
        for module in modules:
            if read := getattr(module, name, None):
                setattr(module, name, remembering(read))


def remembering(read: Callable[..., Any]) -> Callable[..., Any]:
    """An answer lasts as long as its function or class, which a graph's factory may make for a single run."""
    of_plain: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
    of_methods: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def recall(subject: Any, **options: Any) -> Any:
        answers, key = (of_methods, subject.__func__) if type(subject) is MethodType else (of_plain, subject)
        if options or not isinstance(key, FunctionType | type):
            return read(subject, **options)
        if key not in answers:
            answers[key] = read(subject)
        return answers[key]

    return recall
