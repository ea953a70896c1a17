"""Puts a proxy on each link from a service to another service or a store."""

import contextlib
import functools
import re
from collections.abc import Sequence

from runstead._local.devstack.child import Child
from runstead._local.devstack.ports import HOST
from runstead._local.devstack.proxy import Proxy

_ADDRESS = re.compile(rf"{re.escape(HOST)}:(\d+)")


class Links(contextlib.ExitStack):
    """Each caller has proxies of its own, so one replica can lose a link that the other keeps."""

    def __init__(self) -> None:
        super().__init__()
        self._proxies: list[tuple[Child, str, Proxy]] = []

    def interpose(self, children: Sequence[Child]) -> None:
        """Wherever a child's variables hold the address of another, put that of a new proxy."""
        kind_at = {child.port: child.kind for child in children}

        def detour(caller: Child, address: re.Match[str]) -> str:
            if (port := int(address[1])) not in kind_at:
                return address[0]
            proxy = self.enter_context(Proxy(port))
            self._proxies.append((caller, kind_at[port], proxy))
            return f"{HOST}:{proxy.port}"

        for child in children:
            for name, value in child.env.items():
                child.env[name] = _ADDRESS.sub(functools.partial(detour, child), value)

    def find(self, caller: Child | None = None, callee: str | None = None) -> list[Proxy]:
        """The proxies from one process to all replicas of one kind. What is left out matches all."""
        return [proxy for child, kind, proxy in self._proxies if caller in (None, child) and callee in (None, kind)]
