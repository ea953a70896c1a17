"""Why a model's reply ended, in the words of `FinishReason`, whichever provider gave it."""

import re
from collections.abc import Mapping
from typing import Any

from runstead.internal.enum_names import EnumNames
from runstead.v1.run_pb2 import FinishReason

FINISH_REASON = EnumNames(FinishReason.DESCRIPTOR)

# Where LangChain's packages put the provider's own word, in a message's `response_metadata`.
_PLACES = (
    ("finish_reason",),
    ("stop_reason",),  # Anthropic
    ("stopReason",),  # Bedrock's Converse API
    ("incomplete_details", "reason"),  # OpenAI's Responses API
    ("done_reason",),  # Ollama
)
_WORDS = {
    "stop": "stop end_turn stop_sequence completed tool_calls tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded pause_turn",
    "content_filter": (
        "content_filter content_filtered guardrail_intervened safety recitation language blocklist prohibited_content "
        "spii image_safety image_prohibited_content image_recitation model_armor jailbreak"
    ),
    "refusal": "refusal",
    "error": (
        "error failed other malformed_function_call unexpected_tool_call too_many_tool_calls missing_thought_signature "
        "malformed_response malformed_model_output malformed_tool_use"
    ),
}
_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}
# LangChain joins the texts of a stream's chunks, so a reason that a server sends twice comes out as "stopstop".
_KNOWN_WORD = re.compile(rf"({'|'.join(_REASONS)})\1*")


def finish_reason_of(reply: Mapping[str, Any]) -> str | None:
    """From the fields of a LangChain message. None if the provider did not say, or used a word that is not known."""
    metadata = reply.get("response_metadata")
    if _is_refusal(reply):
        return "refusal"
    if _found_at(metadata, ("prompt_feedback", "block_reason")):  # Gemini would not answer the prompt at all
        return "content_filter"
    words = (_found_at(metadata, place) for place in _PLACES)
    reason = next((_REASONS[word[1]] for word in map(_KNOWN_WORD.fullmatch, words) if word), None)
    return "tool_calls" if reason == "stop" and reply.get("tool_calls") else reason


def is_whole(reason: str | None) -> bool:
    return reason in (None, "stop", "tool_calls")


def _is_refusal(reply: Mapping[str, Any]) -> bool:
    """OpenAI ends a refusal with `stop`, and puts its text in a field of its own. Of a stream, LangChain drops that."""
    metadata = reply.get("response_metadata")
    ended_well = _found_at(metadata, ("finish_reason",)) in ("stop", "completed")
    is_noted = ended_well and _found_at(metadata, ("normalized_finish_reason",)) == "refusal"
    return is_noted or bool(_found_at(reply, ("additional_kwargs", "refusal")))


def _found_at(value: Any, keys: tuple[str, ...]) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value.lower() if isinstance(value, str) else ""
