"""What a provider's error means. LangChain wraps some of the SDKs' errors, so each question looks at the causes too."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from langchain_core.exceptions import IncompleteStreamError, ModelError

# These come as 429, but no short wait helps: OpenAI's, Anthropic's and xAI's lack of money, and Gemini's quotas that
# are for a day or are nil. Gemini has "exceeded your current quota" for a minute's too, with a status of its own.
_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|spend_limit|spending limit|PerDay|limit: 0\b"
    r"|\A(?!.*RESOURCE_EXHAUSTED).*exceeded your current quota",
    re.DOTALL,
)
# An error inside a stream, or a stream with nothing in it, comes under status 200.
_PASSING_IN_STREAM = re.compile(
    "overloaded_error|api_error|rate_limit_error|server_error|No generations found"
    "|(throttling|internalServer|serviceUnavailable|modelStreamError|modelTimeout)Exception",
    re.IGNORECASE,
)
# The roots of broken connections in httpx, botocore, urllib3 and aiohttp, most of which the worker need not have.
_CONNECTION_ERRORS = {
    "TransportError",
    "ConnectionError",
    "HTTPClientError",
    "ProtocolError",
    "TimeoutError",
    "ClientConnectionError",
    "ClientPayloadError",
}
# Gemini names the wait in the body, as a `google.rpc.RetryInfo`.
_RETRY_DELAY = re.compile(r"""retryDelay['"]: ?['"]([0-9]{1,9}(?:\.[0-9]+)?)s""")


class Answer(NamedTuple):
    """What the provider sent. An error inside a stream has no status."""

    status: int | None
    code: str
    headers: Mapping[str, str]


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


def answer_in(error: BaseException) -> Answer | None:
    """None if the provider did not answer."""
    return next(filter(None, map(_answer, causes(error))), None)


def may_pass(error: BaseException) -> bool:
    """Whether the same request could succeed later."""
    words, answer = _words(error), answer_in(error)
    if _OUT_OF_QUOTA.search(words):
        return False
    if answer and answer.status and answer.status >= 400:
        return answer.status in (408, 409, 429) or answer.status >= 500
    return (
        getattr(error, "is_retryable", False)
        or isinstance(error, IncompleteStreamError | json.JSONDecodeError)
        or any(kind.__name__ in _CONNECTION_ERRORS for link in causes(error) for kind in type(link).__mro__)
        or bool(_PASSING_IN_STREAM.search(words))
    )


def retry_after_seconds(error: BaseException) -> float | None:
    headers = answer.headers if (answer := answer_in(error)) else {}
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif (value := headers.get("retry-after", "")).endswith("GMT"):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(delay[1] if (delay := _RETRY_DELAY.search(_words(error))) else value)
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _words(error: BaseException) -> str:
    return f"{error} {getattr(error, 'body', '')}"


def _answer(error: BaseException) -> Answer | None:
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict) and "Error" in response:  # botocore
        http = response.get("ResponseMetadata", {})
        return Answer(http.get("HTTPStatusCode"), str(response["Error"].get("Code")), http.get("HTTPHeaders", {}))
    status, code = getattr(error, "status_code", None), getattr(error, "code", None)
    if status is None and isinstance(code, int) and 400 <= code < 600:  # Google's SDKs
        status, code = code, getattr(error, "status", None)
    if not isinstance(status, int) and getattr(error, "body", None) is None:
        return None
    headers = getattr(response, "headers", None) or {}
    return Answer(status if isinstance(status, int) else None, str(code or ""), headers)
