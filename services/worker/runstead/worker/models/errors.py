"""What a provider's error means."""

import json
import math
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from langchain_core.exceptions import IncompleteStreamError, ModelError

# These come as 429, but no waiting helps.
_OUT_OF_QUOTA = re.compile("insufficient_quota|exceeded your current quota|billing_hard_limit|spend_limit")
# An error inside a stream, or a stream with nothing in it, comes under status 200.
_PASSING_IN_STREAM = re.compile("overloaded_error|api_error|rate_limit_error|server_error|No generations found")


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then what it was raised from."""
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        yield link
        link = link.__cause__


def is_from_provider(error: BaseException) -> bool:
    return isinstance(error, ModelError) or type(error).__module__.partition(".")[0] in ("openai", "anthropic")


def may_pass(error: BaseException) -> bool:
    """Whether the same request could succeed later."""
    words = f"{error} {getattr(error, 'body', '')}"
    if _OUT_OF_QUOTA.search(words):
        return False
    status = getattr(error, "status_code", None)
    if isinstance(status, int) and status >= 400:
        return status in (408, 409, 429) or status >= 500
    return (
        getattr(error, "is_retryable", False)
        or isinstance(error, IncompleteStreamError | TimeoutError | ConnectionError | json.JSONDecodeError)
        or any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
        or bool(_PASSING_IN_STREAM.search(words))
    )


def retry_after_seconds(error: BaseException) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif (value := headers.get("retry-after", "")).endswith("GMT"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
