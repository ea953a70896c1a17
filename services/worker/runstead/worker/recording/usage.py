"""Counts a model call's tokens once, however its provider spreads them over the chunks."""

from langchain_core.messages import UsageMetadata
from langchain_core.messages.ai import add_usage

from runstead.worker.models.prices import Tokens

_INT32_MAX = 2**31 - 1


def tally(so_far: UsageMetadata | None, chunk: UsageMetadata) -> UsageMetadata:
    """A report that counts the prompt again is a running total. One that does not is an increment."""
    if so_far is None:
        return chunk
    if not chunk["input_tokens"]:
        return add_usage(so_far, chunk)
    # Anthropic's closing report repeats the totals, but not how long the cached part is kept.
    details = so_far.get("input_token_details", {}) | chunk.get("input_token_details", {})
    return {**chunk, "input_token_details": details}


def tokens_of(usage: UsageMetadata | None) -> Tokens | None:
    """None if unknown. No prompt is empty, so a server that reports zero has not counted."""
    if not usage or not 0 < usage["input_tokens"] <= _INT32_MAX or not 0 <= usage["output_tokens"] <= _INT32_MAX:
        return None
    prompt = usage["input_tokens"]
    details: dict[str, int] = {
        # OpenAI's dearer and cheaper service tiers put their name in front.
        name.removeprefix("priority_").removeprefix("flex_"): max(count, 0)
        for name, count in usage.get("input_token_details", {}).items()
        if isinstance(count, int)
    }
    hourly = details.get("ephemeral_1h_input_tokens", 0)
    read = min(details.get("cache_read", 0), prompt)
    written = min(details.get("cache_creation") or details.get("ephemeral_5m_input_tokens", 0) + hourly, prompt - read)
    return Tokens(prompt, usage["output_tokens"], read, written, min(hourly, written))
