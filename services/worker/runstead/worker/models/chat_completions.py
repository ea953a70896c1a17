"""What servers of OpenAI's chat completions need, and LangChain's class for OpenAI leaves out.

This overrides the three methods that LangChain's own packages for such servers override.
"""

import itertools
from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai.chat_models.base import BaseChatOpenAI

Json = dict[str, Any]

# In a reply's `additional_kwargs`: by the id of a tool call, what the server attached to it and wants back.
# Gemini puts its `thought_signature` there, and refuses a history that lacks it.
_EXTRA_CONTENT = "tool_calls_extra_content"


class ChatCompletions(BaseChatOpenAI):
    # OpenAI takes only text in a tool's result. Servers of open models mostly take pictures there too.
    takes_pictures_from_tools: bool = False

    def _convert_chunk_to_generation_chunk(self, chunk: Json, *args: Any, **options: Any) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **options)
        if generation and (choices := chunk.get("choices")):
            _keep_extras(generation.message, choices[0].get("delta") or {})
        return generation

    def _create_chat_result(self, response: Any, generation_info: Json | None = None) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        choices = (response if isinstance(response, dict) else response.model_dump(warnings=False))["choices"]
        for generation, choice in zip(result.generations, choices, strict=False):
            _keep_extras(generation.message, choice["message"])
        return result

    def _get_request_payload(self, input_: LanguageModelInput, **options: Any) -> Json:
        payload = super()._get_request_payload(input_, **options)
        if "messages" in payload:  # or else it is for the Responses API
            _return_extras(input_ if isinstance(input_, list) else [], payload["messages"])
            if not self.takes_pictures_from_tools:
                payload["messages"] = _with_pictures_from_user(payload["messages"])
        return payload


def _keep_extras(reply: BaseMessage, sent: Json) -> None:
    """From a whole message or a delta, as the server sent it."""
    if sent.get("refusal"):
        reply.additional_kwargs["refusal"] = sent["refusal"]
    for call in sent.get("tool_calls") or ():
        if call.get("extra_content"):
            reply.additional_kwargs.setdefault(_EXTRA_CONTENT, {})[call.get("id") or ""] = call["extra_content"]


def _return_extras(history: Iterable[Any], to_send: list[Json]) -> None:
    replies = (message for message in history if isinstance(message, AIMessage))
    for reply, message in zip(replies, (one for one in to_send if one["role"] == "assistant"), strict=False):
        extras = reply.additional_kwargs.get(_EXTRA_CONTENT, {})
        for place, call in enumerate(message.get("tool_calls", ())):
            # What came without an id belongs to the first call, which is the one that Gemini signs.
            if extra := extras.get(call["id"]) or (place == 0 and extras.get("")):
                call["extra_content"] = extra


def _with_pictures_from_user(messages: list[Json]) -> list[Json]:
    """Move the pictures of each run of tool results into one user message after it."""
    moved: list[Json] = []
    for role, group in itertools.groupby(messages, lambda message: message["role"]):
        shown: list[Json] = []
        for message in group:
            moved.append(message)
            blocks = message["content"] if role == "tool" and isinstance(message["content"], list) else []
            if pictures := [block for block in blocks if isinstance(block, dict) and block.get("type") == "image_url"]:
                rest = [block for block in blocks if block not in pictures]
                message["content"] = [*rest, {"type": "text", "text": "The result's pictures follow."}]
                shown += [{"type": "text", "text": f"From the tool call {message['tool_call_id']}:"}, *pictures]
        if shown:
            moved.append({"role": "user", "content": shown})
    return moved
