"""A server that webhooks are sent to."""

from collections.abc import Callable
from typing import Any, NamedTuple

from runstead._local.standins.server import Exchange, StandIn


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    sent: bytes
    body: Any


class Receiver(StandIn):
    """Keeps every request in `received`. `respond` gives each answer's status and headers, and may take its time."""

    def __init__(self) -> None:
        super().__init__()
        self.received: list[Received] = []
        self.respond: Callable[[Received], tuple[int, dict[str, str]]] = lambda _: (200, {})

    def answer(self, exchange: Exchange) -> None:
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        self.received.append(request := Received(exchange.path, headers, exchange.sent, exchange.body))
        exchange.reply({}, *self.respond(request))
