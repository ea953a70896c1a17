"""Serving gRPC: health, reflection, and one place where callers are checked and refusals become statuses."""

import contextlib
import functools
import hmac
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Self, TypeAlias

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import Counter, Histogram
from pydantic import Field, FilePath, SecretStr, model_validator

from runstead.internal.limits import max_request_bytes
from runstead.internal.process import Process, ProcessSettings
from runstead.internal.refusals import Code, Refusal
from runstead.internal.rpc.options import SERVER_OPTIONS
from runstead.internal.rpc.status import abort

log = structlog.get_logger()

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

_CALLS = Counter("runstead_rpc_calls", "gRPC calls served, by how they ended.", ["method", "code"])
_SECONDS = Histogram("runstead_rpc_seconds", "How long gRPC requests with one reply took.", ["method"])
_INTERNAL = "/runstead.internal."
_BESIDE_BODY_BYTES = 4096  # what REST takes from the path and headers, beside a full body


class ServerSettings(ProcessSettings):
    port: int = Field(50051, description="The gRPC port.")
    tls_cert_file: FilePath | None = Field(None, description="Serve gRPC over TLS with this certificate chain.")
    tls_key_file: FilePath | None = Field(None, description="The certificate's private key.")

    @model_validator(mode="after")
    def _certificate_has_its_key(self) -> Self:
        if (self.tls_cert_file is None) != (self.tls_key_file is None):
            raise ValueError("set both RUNSTEAD_TLS_CERT_FILE and RUNSTEAD_TLS_KEY_FILE, or neither")
        return self


def header(context: Context, name: str) -> str:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), "")


def bearer_token(context: Context) -> str:
    scheme, _, token = header(context, "authorization").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Refusal(Code.UNAUTHENTICATED, "a bearer token is required")
    return token.strip()


async def serve(
    process: Process,
    settings: ServerSettings,
    register: Callable[[grpc.aio.Server], None],
    *,
    public: list[str],
    internal: Mapping[str, SecretStr],
) -> None:
    """Serve what `register` adds until the process stops.

    `public` names the services of `runstead.v1`, which verify their callers themselves. `internal` gives the token for
    each service, or `Service/Method`, of `runstead.internal.v1`; one that it leaves out refuses everybody.
    """
    interceptors: list[grpc.aio.ServerInterceptor] = [_Interceptor(internal)]
    if process.tracer:
        from runstead.internal.tracing.rpc import TracedCalls

        interceptors.insert(0, TracedCalls(process.tracer))
    server = grpc.aio.server(interceptors=interceptors, options=SERVER_OPTIONS)
    register(server)
    names = [f"runstead.v1.{name}" for name in public]
    health_pb2_grpc.add_HealthServicer_to_server(_Health(process, names), server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    _listen(server, settings)
    await server.start()
    process.resources.push_async_callback(server.stop, settings.drain_seconds)


def _listen(server: grpc.aio.Server, settings: ServerSettings) -> None:
    address = f"[{settings.host}]:{settings.port}" if ":" in settings.host else f"{settings.host}:{settings.port}"
    try:
        if settings.tls_cert_file and settings.tls_key_file:
            pair = (settings.tls_key_file.read_bytes(), settings.tls_cert_file.read_bytes())
            server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            server.add_insecure_port(address)
    except RuntimeError:
        raise SystemExit(f"RUNSTEAD_PORT: cannot listen on {address}") from None


class _Health(health_pb2_grpc.HealthServicer):
    def __init__(self, process: Process, services: list[str]) -> None:
        self._process = process
        self._services = {"", *services}

    async def Check(self, request: Any, context: Any) -> Any:
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
        return health_pb2.HealthCheckResponse(status="NOT_SERVING" if self._process.not_ready() else "SERVING")


class _Interceptor(grpc.aio.ServerInterceptor):
    """Checks each request to a Runstead method, turns refusals into statuses, and keeps the metrics."""

    def __init__(self, tokens: Mapping[str, SecretStr]) -> None:
        self._tokens = tokens
        self._handlers: dict[str, Handler] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        path = details.method
        if path not in self._handlers:
            handler = await continuation(details)
            if handler is None or not path.startswith("/runstead."):
                return handler
            self._handlers[path] = self._wrap(path, handler)
        return self._handlers[path]

    def _wrap(self, path: str, handler: Any) -> Handler:
        method = path.rpartition(".")[2]
        if path.startswith(_INTERNAL):
            admit = functools.partial(self._check_token, method)
        else:
            admit = functools.partial(_check_size, max_request_bytes(method.replace("/", ".")))
        seconds = _SECONDS.labels(method)

        async def unary(request: Any, context: Context) -> Any:
            started = time.perf_counter()
            try:
                async with _answering(method, context):
                    admit(request, context)
                    return await handler.unary_unary(request, context)
            finally:
                seconds.observe(time.perf_counter() - started)

        async def stream(request: Any, context: Context) -> None:
            async with _answering(method, context):
                admit(request, context)
                async with contextlib.aclosing(handler.unary_stream(request, context)) as replies:
                    async for reply in replies:
                        await context.write(reply)

        async def bidirectional(requests: AsyncIterator[Any], context: Context) -> None:
            async def admitted() -> AsyncGenerator[Any]:
                async for request in requests:
                    admit(request, context)
                    with seconds.time():  # until the handler has replied and asks for the next request
                        yield request

            async with _answering(method, context), contextlib.aclosing(admitted()) as checked:
                async for reply in handler.stream_stream(checked, context):
                    await context.write(reply)

        codecs = handler.request_deserializer, handler.response_serializer
        if handler.request_streaming:
            return grpc.stream_stream_rpc_method_handler(bidirectional, *codecs)
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, *codecs)
        return grpc.unary_unary_rpc_method_handler(unary, *codecs)

    def _check_token(self, method: str, _request: Any, context: Context) -> None:
        expected = self._tokens.get(method) or self._tokens.get(method.partition("/")[0])
        given = bearer_token(context).encode()
        if expected is None or not hmac.compare_digest(given, expected.get_secret_value().encode()):
            raise Refusal(Code.UNAUTHENTICATED, "this internal service does not accept that token")


def _check_size(max_bytes: int, request: Any, _context: Context) -> None:
    if request.ByteSize() > max_bytes + _BESIDE_BODY_BYTES:
        raise Refusal(Code.TOO_LARGE, f"the request is over {max_bytes} bytes")


@contextlib.asynccontextmanager
async def _answering(method: str, context: Context) -> AsyncIterator[None]:
    try:
        yield
    except Refusal as refusal:
        _CALLS.labels(method, refusal.code).inc()
        await abort(context, refusal)
    except Exception:
        if context.done():  # the caller has gone
            return
        _CALLS.labels(method, Code.INTERNAL).inc()
        log.exception("call failed", method=method)
        await abort(context, Refusal(Code.INTERNAL, "an internal error; the service's log has the cause"))
    else:
        _CALLS.labels(method, "OK").inc()
