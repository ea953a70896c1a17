"""Posts the webhooks that run-api has signed, each in a task of its own, and reports what came of them."""

import asyncio
import contextlib
import socket
import ssl
import time

import grpc
import httpcore
import httpx

from runstead.dispatcher.egress import Egress, Forbidden
from runstead.internal.batching import Batcher
from runstead.internal.refusals import Refusal
from runstead.internal.rpc.channel import Metadata, call
from runstead.internal.v1.delivery_pb2 import ReportTriesRequest, TakeDeliveriesRequest, TryReport, WebhookRequest
from runstead.internal.v1.delivery_pb2_grpc import DeliveryServiceStub

_MAX_IN_FLIGHT = 2000
_REQUEST_SECONDS = 15  # run-api hands a delivery out again after 20 s
_REPORT_TRIES = 5
_DRAIN_SECONDS = 2


class WebhookRelay:
    def __init__(self, run_api: grpc.aio.Channel, credential: Metadata, egress: Egress) -> None:
        self._run_api = DeliveryServiceStub(run_api)
        self._credential = credential
        self._egress = egress
        self._tls = httpx.create_ssl_context()  # trusts `SSL_CERT_FILE` if that is set, or else certifi's authorities
        self._in_flight: set[asyncio.Task[None]] = set()
        self._reports: Batcher[TryReport, None] = Batcher(self._report, max_waiting=None)

    async def relay(self) -> None:
        """Start as many requests as there is room for, without waiting for their answers."""
        if not (room := _MAX_IN_FLIGHT - len(self._in_flight)):
            await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
            return
        wanted = TakeDeliveriesRequest(limit=room, wait_seconds=1)
        for request in (await call(self._run_api.TakeDeliveries, wanted, self._credential, 5)).requests:
            self._in_flight.add(task := asyncio.create_task(self._deliver(request)))
            task.add_done_callback(self._in_flight.discard)

    async def drain(self) -> None:
        """Give quick receivers time to answer. What is left unreported is sent again by another replica."""
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=_DRAIN_SECONDS)
        for task in self._in_flight:
            task.cancel()

    async def _deliver(self, request: WebhookRequest) -> None:
        report = await post(request, self._egress, self._tls)
        for _ in range(_REPORT_TRIES):
            with contextlib.suppress(Refusal):
                await self._reports.submit(report)
                return
            await asyncio.sleep(1)

    async def _report(self, reports: list[TryReport]) -> list[None]:
        await call(self._run_api.ReportTries, ReportTriesRequest(reports=reports), self._credential, 5)
        return [None] * len(reports)


async def post(
    request: WebhookRequest, egress: Egress, tls: ssl.SSLContext, seconds: float = _REQUEST_SECONDS
) -> TryReport:
    """One request on a connection of its own. httpcore follows no redirect and uses no proxy. No body is read."""
    report, began = TryReport(key=request.key), time.monotonic()
    try:
        url = httpx.URL(request.url)
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        headers = [*request.headers.items(), ("host", url.netloc.decode()), ("user-agent", "Runstead")]
        async with (
            asyncio.timeout(seconds),
            httpcore.AsyncConnectionPool(ssl_context=tls, network_backend=egress) as connections,
            connections.stream("POST", target, headers=headers, content=request.body) as answer,
        ):
            report.http_status = answer.status
            retry_after = httpx.Headers(answer.headers).get("retry-after", "")
            if retry_after.isascii() and retry_after.isdigit() and len(retry_after) < 10:
                report.retry_after_seconds = int(retry_after)
    except Exception as error:  # noqa: BLE001 - whatever a receiver causes is the outcome of its try
        report.error, report.forbidden = _describe(error, seconds), isinstance(error, Forbidden)
    report.latency_ms = round((time.monotonic() - began) * 1000)
    return report


def _describe(error: Exception, seconds: float) -> str:
    """In Runstead's own words, since a library's may quote addresses or what the receiver sent."""
    match error, error.__cause__ or error.__context__:
        case Forbidden(), _:
            return str(error)
        case TimeoutError() | httpcore.TimeoutException(), _:
            return f"no answer within {seconds:g} s"
        case socket.gaierror() | UnicodeError(), _:
            return "the host's name cannot be resolved"
        case (ssl.SSLCertVerificationError(), _) | (_, ssl.SSLCertVerificationError()):
            return "the receiver's certificate is not valid for this host"
        case httpcore.ConnectError() | ssl.SSLError(), _:
            return "no connection could be made"
    return f"the connection broke, or the answer was not HTTP ({type(error).__name__})"
