"""A graph that calls `invoke` expects a reply as it is when nobody streams. This gives a streamed one that form."""

from typing import Any

from langchain_core.messages import AIMessage, UsageMetadata

from runstead.worker.models.usage import untiered

# Their LangChain packages give a reply of one text as a string, unless it was streamed.
_WITH_BLOCKS = ("anthropic", "bedrock", "bedrock_converse")


def as_if_unstreamed(reply: AIMessage) -> None:
    """In place."""
    metadata, usage = reply.response_metadata, reply.usage_metadata
    provider = metadata.get("model_provider")
    if provider in _WITH_BLOCKS and isinstance(reply.content, list) and metadata.get("output_version") != "v1":
        reply.content = _content(reply)
    if provider == "anthropic":
        metadata.setdefault("model", metadata.get("model_name"))
        if usage:
            metadata.setdefault("usage", _anthropic_usage(usage))
    elif provider in ("openai", "xai", "deepseek") and usage:
        metadata.setdefault("token_usage", _openai_usage(usage))


def _content(reply: AIMessage) -> str | list[str | dict[str, Any]]:
    arguments = {call["id"]: call["args"] for call in reply.tool_calls}
    blocks = [_block(block, arguments) for block in reply.content if block]
    match blocks:
        case [{"type": "text", "text": str(text), **rest}] if not rest:
            return text
    return [*blocks]


def _block(streamed: str | dict[str, Any], arguments: dict[str | None, Any]) -> dict[str, Any]:
    if isinstance(streamed, str):
        return {"type": "text", "text": streamed}
    block = {name: value for name, value in streamed.items() if name != "index"}
    if block.get("type") == "tool_use" and block.get("id") in arguments:
        block.pop("partial_json", None)
        block["input"] = arguments[block["id"]]
    return block


def _openai_usage(usage: UsageMetadata) -> dict[str, Any]:
    prompt, completion = untiered(usage.get("input_token_details", {})), untiered(usage.get("output_token_details", {}))
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": _details(prompt, cache_read="cached_tokens", audio="audio_tokens"),
        "completion_tokens_details": _details(completion, reasoning="reasoning_tokens", audio="audio_tokens"),
    }


def _details(counts: dict[str, int], **names: str) -> dict[str, int | None] | None:
    return {theirs: counts.get(ours) for ours, theirs in names.items()} if counts else None


def _anthropic_usage(usage: UsageMetadata) -> dict[str, Any]:
    details = untiered(usage.get("input_token_details", {}))
    read = details.get("cache_read", 0)
    written = details.get("cache_creation") or sum(count for name, count in details.items() if "ephemeral" in name)
    return {
        "input_tokens": usage["input_tokens"] - read - written,
        "output_tokens": usage["output_tokens"],
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }
