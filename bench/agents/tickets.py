"""What the agent is asked, and the only right answers."""

from typing import Any

PROMPT = "You answer a shop's customers. Look the order up, refund what was paid, and tell the customer."


def request(ticket: int, lookups: int = 1) -> dict[str, Any]:
    """The graph's input. The agent looks the order up `lookups` times, refunds it and replies."""
    text = f"The parcel arrived broken, so please refund it. order=A{ticket} lookups={lookups}"
    return {"messages": [{"role": "user", "content": text}]}


def right_reply(ticket: int) -> str:
    return f"Your money is on its way: refunded 1250 cents for A{ticket}."
