"""Answers run-api's questions for the project's code, which belong to no run."""

import asyncio
import json

import structlog

from runstead.internal.bus import Reply
from runstead.internal.limits import MAX_QUERY_SECONDS
from runstead.internal.refusals import Code, Refusal
from runstead.internal.v1.lease_pb2 import Fence, Lease
from runstead.internal.v1.query_pb2 import DescribeGraph, Embeddings, ProjectAnswer, ProjectQuery, QueryRefusal
from runstead.worker.agents import Assembler
from runstead.worker.graphs.description import describe_graph
from runstead.worker.project import ProjectCode
from runstead.worker.runtime.loops import Loop
from runstead.worker.runtime.outcomes import Failed, Stop
from runstead.worker.runtime.resolver import Resolver
from runstead.worker.runtime.threads import ORG
from runstead.worker.sanitize import describe, exact_json

log = structlog.get_logger()

_AT_ONCE = 1024


class Responder:
    """Use it on the kernel's loop."""

    def __init__(self, code: ProjectCode, assembler: Assembler, resolver: Resolver, graph_loop: Loop) -> None:
        self._code = code
        self._assembler = assembler
        self._resolver = resolver
        self._graph_loop = graph_loop
        self._answering: set[asyncio.Task[None]] = set()

    def take(self, query: ProjectQuery, reply: Reply) -> None:
        if len(self._answering) < _AT_ONCE:  # or else run-api sends it again, perhaps to another worker
            self._answering.add(task := asyncio.create_task(self._reply(query, reply)))
            task.add_done_callback(self._answering.discard)

    async def _reply(self, query: ProjectQuery, reply: Reply) -> None:
        ORG.set(query.org_id)
        try:
            async with asyncio.timeout(MAX_QUERY_SECONDS):
                await reply(await self._answer(query))
        except (Exception, Stop) as error:  # noqa: BLE001 - the project's code raises what it likes
            refusal = _refusal(query, error)
            await reply(ProjectAnswer(refusal=QueryRefusal(code=refusal.code, detail=refusal.detail)))

    async def _answer(self, query: ProjectQuery) -> ProjectAnswer:
        embedder, auth = self._code.store.embedder, self._code.auth
        match question := query.WhichOneof("question"):
            case "embed_item" if embedder:
                item = json.loads(query.embed_item.value_json), query.embed_item.fields or None
                [vectors] = await embedder.embed_items([item])
                return ProjectAnswer(embeddings=Embeddings(vectors=vectors))
            case "embed_query" if embedder:
                return ProjectAnswer(embeddings=Embeddings(vectors=[await embedder.embed_query(query.embed_query)]))
            case "describe_graph":
                return ProjectAnswer(graph_json=await self._describe(query.org_id, query.describe_graph))
            case "authenticate" if auth:
                return ProjectAnswer(authenticated=await self._graph_loop.run(auth.authenticate(query.authenticate)))
            case "authorize" if auth:
                return ProjectAnswer(authorized=await self._graph_loop.run(auth.authorize(query.authorize)))
        raise Refusal(Code.UNAVAILABLE, f"a worker's project or release cannot answer `{question}`; is it up to date?")

    async def _describe(self, org_id: str, asked: DescribeGraph) -> str:
        """The agent is put together as for a new run of the org, and under the same rules of access."""
        as_if_leased = Lease(fence=Fence(org_id=org_id), agent=asked.assistant.agent)
        resolved = await self._resolver.resolve(as_if_leased, {})
        assembly = await self._graph_loop.run(self._assembler.assemble(resolved, as_if_leased))
        return exact_json(await self._graph_loop.run(describe_graph(assembly.agent.open_graph, asked)))


def _refusal(query: ProjectQuery, error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, Stop):
        if not isinstance(error.outcome, Failed):
            return Refusal(Code.UNAVAILABLE, "something that the agent needs is unavailable")
        is_broken = error.outcome.code == "agent_error"
        return Refusal(Code.INTERNAL if is_broken else Code.AGENT_NOT_FOUND, error.outcome.message)
    question = query.WhichOneof("question")
    log.warning("the project's code raised", question=question, org_id=query.org_id, exc_info=error)
    if question in ("authenticate", "authorize"):  # anybody may be asking
        return Refusal(Code.INTERNAL, "the project's handler raised; the worker's log has the cause")
    return Refusal(Code.INTERNAL, describe(error))
