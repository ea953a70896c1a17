"""Keeps providers' keys out of their errors."""

import re
from collections import deque

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from runstead.worker.models.errors import causes
from runstead.worker.redaction import MIN_SECRET_CHARS, redact

# Providers echo part of a key that they refuse: `sk-proj-****abcd`.
_KEY_SHAPED = re.compile(r"\bsk-[\w*-]{8,}")
# A graph may make a model for each tenant, so only the newest are kept.
_keys_in_use: deque[str] = deque(maxlen=1024)


def note_keys(model: BaseChatModel) -> None:
    """An own graph's key need not come from the environment."""
    for value in vars(model).values():
        if type(value) is SecretStr and len(value) >= MIN_SECRET_CHARS:
            key = value.get_secret_value()
            if key not in _keys_in_use:
                _keys_in_use.append(key)


def remove_keys(error: BaseException) -> None:
    """Change the error itself, since a graph may go on to log it, save it or show it to a model."""

    def clean(text: str) -> str:
        for key in _keys_in_use.copy():
            text = text.replace(key, "[secret]")
        return _KEY_SHAPED.sub("[secret]", redact(text))

    for link in causes(error):
        link.args = tuple(clean(part) if isinstance(part, str) else part for part in link.args)
        if isinstance(message := vars(link).get("message"), str):
            vars(link)["message"] = clean(message)
