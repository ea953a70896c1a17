"""The model `scripted:refunds`: it looks up the order that a ticket names, refunds it, and says that it is a script."""

import functools
import json
import re

from runstead._local.standins.model import Message, Reply, ScriptedModel, call

SPEC = "scripted:refunds"

_NOTICE = "(This reply is scripted; no model wrote it.)"


@functools.cache
def base_url() -> str:
    """Serves it from this process, for as long as that lives."""
    return ScriptedModel(_reply).__enter__().base_url


def _reply(messages: list[Message]) -> Reply:
    ticket = max((place for place, message in enumerate(messages) if message["role"] == "user"), default=0)
    order = re.search(r"\b[A-Z]-\d+", str(messages[ticket]["content"]).upper())
    results = [str(message["content"]) for message in messages[ticket:] if message["role"] == "tool"]
    if not order:
        return Reply(f"Which order is this about? Try A-1001. {_NOTICE}")
    if not results:
        return Reply(calls=[call("lookup_order", order_id=order[0])])
    if len(results) == 1 and (amount_cents := _amount(results[0])):
        return Reply(calls=[call("refund_order", order_id=order[0], amount_cents=amount_cents)])
    return Reply(f"{results[-1]} {_NOTICE}")


def _amount(order: str) -> object:
    try:
        return json.loads(order)["amount_cents"]
    except (ValueError, LookupError, TypeError):
        return None
