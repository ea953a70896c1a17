"""Where webhooks may go. Tenants choose the URLs, so they must not lead into the network that Runstead runs in.

A host is resolved once for each request, and the connection is made to the very address that was checked. So a name
that answers differently the second time gains nothing.
"""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpcore
from pydantic import Field, field_validator

from runstead.internal.process import Settings

Resolver = Callable[[str], Awaitable[Sequence[str]]]

_CONNECT_SECONDS = 5  # for each address but the last, so that a dead one leaves time for the others

# IPv6 addresses that stand for the IPv4 address in their last 32 bits: IPv4-mapped, and NAT64.
_WRAPPING_IPV4 = [ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]
_GLOBAL_IPV6 = ip_network("2000::/3")
# What `is_global` accepts, in some or all versions of Python, although it is not an ordinary host on the internet.
_SPECIAL = [
    ip_network("168.63.129.16/32"),  # Azure's platform services
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # multicast
    ip_network("2001::/23"),  # protocol assignments, with Teredo tunnels
    ip_network("2002::/16"),  # 6to4 tunnels
]

# The event loop's own resolver has a handful of threads, which one slow name server would fill for everybody.
_RESOLVER_THREADS = ThreadPoolExecutor(256, "resolver")


class EgressSettings(Settings):
    webhook_allowed_networks: str = Field(
        "", description="Networks that webhooks may reach although they are not public, with commas between."
    )
    webhook_allowed_hosts: str = Field(
        "*", description="The only hosts that webhooks may name, with commas between. `*` stands for any text."
    )

    @field_validator("webhook_allowed_networks")
    @classmethod
    def _are_networks(cls, text: str) -> str:
        for network in _items(text):
            ip_network(network)
        return text


class Forbidden(Exception):
    """The operator does not let webhooks go there."""


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().run_in_executor(
        _RESOLVER_THREADS, socket.getaddrinfo, host, None, socket.AF_UNSPEC, socket.SOCK_STREAM
    )
    return [str(address[0]) for *_, address in found]


class Egress(httpcore.AsyncNetworkBackend):
    """Opens httpcore's connections, through `dialler`, to allowed addresses only."""

    def __init__(
        self,
        settings: EgressSettings,
        resolver: Resolver = resolve,
        dialler: httpcore.AsyncNetworkBackend | None = None,
    ) -> None:
        self._networks = [ip_network(network) for network in _items(settings.webhook_allowed_networks)]
        self._hosts = _items(settings.webhook_allowed_hosts.lower())
        self._resolver = resolver
        self._dialler: Any = dialler or httpcore.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        if not any(fnmatchcase(host.lower().removesuffix("."), pattern) for pattern in self._hosts):
            raise Forbidden("the host is not in RUNSTEAD_WEBHOOK_ALLOWED_HOSTS")
        addresses = [address for address in await self._resolver(host) if self._allows(ip_address(address))]
        if not addresses:
            raise Forbidden("the host has no public address, and none in RUNSTEAD_WEBHOOK_ALLOWED_NETWORKS")
        for address in addresses[:-1]:
            with contextlib.suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await self._dial(address, port, _CONNECT_SECONDS)
        return await self._dial(addresses[-1], port, timeout)

    async def _dial(self, address: str, port: int, timeout: float | None) -> httpcore.AsyncNetworkStream:
        stream: httpcore.AsyncNetworkStream = await self._dialler.connect_tcp(address, port, timeout)
        return stream

    def _allows(self, address: IPv4Address | IPv6Address) -> bool:
        if any(address in network for network in _WRAPPING_IPV4):
            address = IPv4Address(address.packed[-4:])
        if any(address in network for network in self._networks):
            return True
        is_unicast = address.version == 4 or address in _GLOBAL_IPV6
        return is_unicast and address.is_global and not any(address in network for network in _SPECIAL)


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()
