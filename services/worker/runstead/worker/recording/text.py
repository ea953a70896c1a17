"""The text of messages, on its way into a thread."""

from langchain_core.messages import BaseMessage

from runstead.internal.limits import scrub
from runstead.worker.sanitize import truncate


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
