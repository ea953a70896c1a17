"""Bounds the requests that one org keeps open, so that it cannot fill a gateway."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from runstead.internal.refusals import Code, Refusal


class ConcurrencyLimit:
    def __init__(self, kind: str, max_per_org: int) -> None:
        self._kind = kind
        self._max_per_org = max_per_org
        self._open: Counter[str] = Counter()

    @contextlib.contextmanager
    def take(self, org_id: str) -> Iterator[None]:
        if self._open[org_id] >= self._max_per_org:
            detail = f"the org has {self._max_per_org} {self._kind} open, which is the limit"
            raise Refusal(Code.TOO_MANY_STREAMS, detail, retry_after_seconds=5)
        self._open[org_id] += 1
        try:
            yield
        finally:
            self._open[org_id] -= 1
            if not self._open[org_id]:
                del self._open[org_id]
