"""Makes a model's reply safe to act on, in place, before the graph sees it."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, InvalidToolCall, ToolCall, ToolCallChunk

from runstead.internal.finish_reasons import finish_reason_of, is_whole
from runstead.internal.limits import MAX_BODY_BYTES, MAX_NAME_CHARS, dump_json, parse_json, scrub
from runstead.internal.refusals import Refusal
from runstead.worker.sanitize import exact_json, truncate


def mend_reply(reply: AIMessage, fragments: Sequence[ToolCallChunk]) -> None:
    """Leave in `tool_calls` only whole calls, each under an id of its own; the rest become `invalid_tool_calls`.

    LangChain completes streamed JSON that was cut off, so `{"amount": 12` of 1250 arrives as a valid call for 12.
    Only the fragments tell the difference.
    """
    clean_text(reply, MAX_BODY_BYTES)
    sent: list[Any] = _joined(fragments) or [*reply.tool_calls, *reply.invalid_tool_calls]
    if not sent:
        return
    cut_off = not is_whole(finish_reason_of(vars(reply)))
    ids = _distinct_ids([call.get("id") for call in sent])
    valid, invalid = [], []
    for call, call_id in zip(sent, ids, strict=True):
        name = scrub(call.get("name") or "")[:MAX_NAME_CHARS]
        try:
            args = _read_arguments(call["args"], may_be_cut=cut_off and call is sent[-1])
            valid.append(ToolCall(name=name, args=args, id=call_id, type="tool_call"))
        except ValueError as error:
            text = scrub(truncate(str(call["args"] or ""), MAX_BODY_BYTES))
            invalid.append(
                InvalidToolCall(name=name, args=text, id=call_id, error=str(error), type="invalid_tool_call")
            )
    reply.tool_calls, reply.invalid_tool_calls = valid, invalid

    # Anthropic's replies hold each call a second time, as a block of content.
    blocks = [block for block in reply.content if isinstance(block, dict) and block.get("type") == "tool_use"]
    if len(blocks) == len(ids):
        for block, call_id in zip(blocks, ids, strict=True):
            block["id"] = call_id


def _joined(fragments: Sequence[ToolCallChunk]) -> list[ToolCallChunk]:
    """One for each call, with all of its arguments' text."""
    if not fragments:
        return []
    return (
        AIMessageChunk(content="") + AIMessageChunk.model_construct(content="", tool_call_chunks=[*fragments])
    ).tool_call_chunks


def _read_arguments(sent: str | dict[str, Any] | None, *, may_be_cut: bool) -> dict[str, Any]:
    if not sent and may_be_cut:
        raise ValueError("the reply was cut off before the arguments")
    try:
        # Not strict: models put raw line breaks in strings, and those are not in doubt.
        value = json.loads(sent or "{}", strict=False) if not isinstance(sent, dict) else sent
        dump_json(value)  # refuses NaN, which the next line would turn into null
        args = parse_json("the arguments' JSON", exact_json(value))
    except Refusal as refusal:
        raise ValueError(refusal.detail) from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"the arguments are cut off or are not valid JSON ({error})") from None
    if not isinstance(args, dict):
        raise ValueError("the arguments are not a JSON object")
    return args


def _distinct_ids(given: list[str | None]) -> list[str]:
    ids: dict[str, None] = {}
    for one in given:
        usable = one and one not in ids and len(one) <= MAX_NAME_CHARS and one == scrub(one)
        ids[one if one and usable else f"call_{uuid4().hex[:24]}"] = None
    return list(ids)


def clean_text(message: BaseMessage, max_chars: int) -> None:
    """Scrub and truncate a message's text, in place. Images and other blocks stay as they are."""
    if isinstance(message.content, str):
        if (text := scrub(truncate(message.content, max_chars))) is not message.content:
            message.content = text
        return
    for index, block in enumerate(message.content):
        if isinstance(block, str):
            message.content[index] = text = scrub(truncate(block, max_chars))
        elif isinstance(block.get("text"), str):
            block["text"] = text = scrub(truncate(block["text"], max_chars))
        else:
            continue
        max_chars = max(max_chars - len(text), 0)
