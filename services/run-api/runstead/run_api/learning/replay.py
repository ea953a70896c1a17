"""Creates a replay: a new run on the original's input, and on a copy of its thread."""

from runstead.internal.identity import Caller
from runstead.internal.limits import check_text, invalid
from runstead.internal.postgres import Query, Row
from runstead.internal.refusals import Code, Refusal
from runstead.internal.tracing import TRACEPARENT
from runstead.internal.v1.lease_pb2 import AgentPin
from runstead.internal.v1.segment_pb2 import SegmentPlan
from runstead.run_api.attachments.rows import attachments_of
from runstead.run_api.checkpoints.save import copy_thread
from runstead.run_api.ledger import FINAL, Change, Ledger, LockedRun, RunKey
from runstead.run_api.runs.access import lock_readable
from runstead.run_api.runs.agents import Agents
from runstead.run_api.runs.create import Creation, create_runs
from runstead.run_api.runs.requests import NewRun, digest
from runstead.v1.graph_pb2 import GraphOptions
from runstead.v1.learning_service_pb2 import ReplayRunRequest
from runstead.v1.run_pb2 import Run

_ORIGINAL = Query("""
    SELECT input, context, model, tool_approval_mode, is_trimmed AND run_id <> thread_key AND NOT EXISTS (
        SELECT FROM checkpoints WHERE (org_id, thread_key) = (run.org_id, run.thread_key) AND run_id < run.run_id
        OFFSET 0
    ) AS has_lost_history,
    (SELECT plan FROM run_segments WHERE (org_id, run_id, after_sequence) = (run.org_id, run.run_id, 0))
    FROM agent_runs AS run WHERE org_id = :org_id AND run_id = :run_id
""")


async def create_replay(
    ledger: Ledger, agents: Agents, caller: Caller, original: Run, request: ReplayRunRequest
) -> Creation:
    idempotency_key = check_text("idempotency_key", request.idempotency_key, required=True)
    if request.HasField("agent_version") and request.agent_version < 1:
        raise invalid("agent_version counts from 1")
    version = request.agent_version or None
    await agents.is_declared(caller.org_id, original.agent, pin=AgentPin(version=version) if version else None)

    async def create(change: Change) -> Creation:
        run = await lock_readable(change, caller, RunKey(original.org_id, original.run_id))
        [row] = await change.sql.fetch(_ORIGINAL, **run.key._asdict())
        plan = SegmentPlan.FromString(row["plan"] or b"")
        new = NewRun(
            traceparent=TRACEPARENT.get() or None,
            caller=caller,
            idempotency_key=idempotency_key,
            request_digest=digest("replay", run.run_id, version),
            agent=run.agent,
            input=await attachments_of(change, run).restored(row["input"] or ""),
            **{name: row[name] for name in ("context", "model", "tool_approval_mode")},
            replay_of=run.run_id,
            agent_version=version,
            plan=SegmentPlan(graph=GraphOptions(config_json=plan.graph.config_json)) if row["plan"] else None,
            objection=_objection(run, row, plan),
        )
        [creation] = await create_runs(change, [new])
        if isinstance(creation, Refusal):
            raise creation
        if creation.run:
            await copy_thread(change, run, creation.key.run_id)
        return creation

    return await ledger.change(caller.org_id, create)


def _objection(run: LockedRun, row: Row, plan: SegmentPlan) -> Refusal | None:
    if plan.continues or plan.graph.HasField("checkpoint"):
        return Refusal(Code.NOT_REPLAYABLE, "the run continued another, updated the state or started a branch")
    if run.is_replay:
        return Refusal(Code.NOT_REPLAYABLE, "the run is a replay; replay its original")
    if run.status not in FINAL:
        return Refusal(Code.NOT_REPLAYABLE, "the run has not ended")
    if row["input"] is None or row["has_lost_history"]:
        return Refusal(Code.NOT_REPLAYABLE, "the run's input or its thread's state has been removed")
    return None
