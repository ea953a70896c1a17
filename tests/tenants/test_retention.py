import pytest

from tests.harness import call, fresh, until

CONTENT_TABLES = ("contents", "checkpoints", "checkpoint_writes", "run_events")


@pytest.fixture(scope="module")
def stack(private_stack):
    days = {"RUNSTEAD_RETAIN_CHECKPOINTS_DAYS": "7", "RUNSTEAD_RETAIN_CONTENT_DAYS": "30"}
    with private_stack(fragments=["base"], env={"run-api": days}) as stack:
        yield stack


def age(stack, run_id, days):
    stack.sql(
        "UPDATE run_api.agent_runs SET finished_at = now() - make_interval(days => $2) WHERE run_id = $1", run_id, days
    )


def filled_tables(stack, org):
    return {name for name in CONTENT_TABLES if stack.sql(f"SELECT FROM run_api.{name} WHERE org_id = $1 LIMIT 1", org)}


def mentions(stack, org, text):
    """The tables of run-api in which the text stands, as text or as bytes."""
    tables = stack.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'run_api' AND tablename <> 'alembic_version'"
    )
    found = "SELECT FROM run_api.{} AS t WHERE org_id = $1 AND (strpos(t::text, $2) > 0 OR strpos(t::text, $3) > 0)"
    return {name for (name,) in tables if stack.sql(found.format(name), org, text, text.encode().hex())} - {"outbox"}


def refund(model, order, reply="Done."):
    return model.script(call("refund_order", order_id=order, amount_cents=500), reply)


def test_age_removes_state_and_then_content_but_never_the_record(stack, model, payments, user, auditor, org):
    order = fresh("order")
    ticket = refund(model, order, "Your money is on its way.")
    run = user.finish(ticket, key="once")
    run_id, events = run["run_id"], user.events(run["run_id"])

    age(stack, run_id, 8)
    until(lambda: filled_tables(stack, org) == {"contents", "run_events"})
    trimmed = user.events(run_id)
    assert [event.type for event in trimmed] == [event.type for event in events]
    deltas = [event.data for event in trimmed if event.type == "model.delta"]
    assert deltas and all(delta["text"] == "" and delta["model_call_id"] for delta in deltas)
    assert ticket in str(auditor.trace(run_id)["model_calls"][0]["prompt"])

    age(stack, run_id, 31)
    until(lambda: not filled_tables(stack, org))
    assert not mentions(stack, org, order) | mentions(stack, org, ticket)
    kept = user.run(run_id)
    assert kept["erased_at"] and (kept["input"], kept["output"]) == (None, None)
    assert all(kept[field] == run[field] for field in ("status", "manifest", "manifest_fingerprint", "usage"))
    assert user.get(f"/runs/{run_id}/events").status_code == 204
    assert user.create(ticket, key="once").json()["run_id"] == run_id
    assert until(lambda: auditor.read("/audit", run_id=run_id)["entries"])
    user.finish(refund(model, order))
    assert payments.paid(order) == [500] and len(payments.requests(order)) == 1


def test_age_removes_a_file_with_its_threads_messages(stack, model, user, org):
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 20_000}}
    content = [{"type": "text", "text": model.script("A cat.")}, photo]
    run_id = user.finish({"messages": [{"role": "user", "content": content}]})["run_id"]
    assert mentions(stack, org, "A" * 100) == {"attachments"}
    age(stack, run_id, 31)
    until(lambda: not mentions(stack, org, "A" * 100))


def test_a_live_thread_keeps_its_state_and_an_unknown_effect_its_question(stack, model, payments, user, approver):
    old = user.finish(model.script("The password is swordfish."), thread_id="live")["run_id"]
    user.finish(model.script("Noted."), thread_id="live")
    order = fresh("order")
    payments.fail(order, 500, paid=True)
    doubtful = user.start(model.script(call("refund_blind", order_id=order, amount_cents=500)))
    user.pending(doubtful)
    user.cancel(doubtful)
    for run_id in old, doubtful:
        age(stack, run_id, 31)
    until(lambda: user.run(old)["erased_at"] and user.run(doubtful)["erased_at"])

    user.finish(later := model.script("Yes."), thread_id="live")
    assert "swordfish" in str(model.prompts(later))
    [pending] = user.run(doubtful)["pending"]
    assert pending["args"]["order_id"] == order
    assert approver.decide(doubtful, pending, "happened").status_code == 200


def test_an_admin_erases_one_thread_and_it_is_audited(stack, model, user, admin, org):
    secret = fresh("order")
    user.finish(refund(model, secret), thread_id="mine", metadata={"order": secret})
    other = user.finish(model.script("Still here."))
    waiting = user.start(
        model.script(call("refund_order", order_id=f"{secret}-2", amount_cents=90_000)), thread_id="mine"
    )
    user.pending(waiting)
    assert admin.post("/threads/mine/erase").json()["code"] == "THREAD_BUSY"
    assert mentions(stack, org, secret) >= {"contents", "tool_calls", "effects", "decisions", "agent_runs"}

    user.cancel(waiting)
    assert admin.post("/threads/mine/erase").json() == {"erased_runs": 2}
    assert admin.post("/threads/mine/erase").json() == {"erased_runs": 0}
    assert not mentions(stack, org, secret)
    assert user.run(other["run_id"]) == other
    [entry] = until(lambda: admin.read("/audit", action="thread.erased")["entries"])
    assert (entry["actor"], entry["details"]) == ("admin", {"thread_id": "mine", "runs": 2})

    user.finish(afresh := model.script("Who are you?"), thread_id="mine")
    assert [message["role"] for message in model.prompts(afresh)[0]] == ["system", "user"]


def test_age_removes_a_copy_that_has_had_no_run_and_the_metadata_of_threads(stack, model, user, org):
    def age_threads(days):
        statement = "UPDATE run_api.threads SET changed_at = changed_at - make_interval(days => $2) WHERE org_id = $1"
        stack.sql(statement, org, days)

    def with_checkpoints():
        found = "SELECT thread_id FROM run_api.threads JOIN run_api.checkpoints USING (org_id, thread_key)"
        return {thread_id for (thread_id,) in stack.sql(f"{found} WHERE org_id = $1", org)}

    secret = fresh("secret")
    user.post("/threads", {"thread_id": "t", "metadata": {"name": secret}}).raise_for_status()
    run_id = user.finish(model.script(secret), thread_id="t")["run_id"]
    copy = user.post("/threads/t/copy").json()["thread_id"]
    assert with_checkpoints() == {"t", copy}

    age_threads(8)
    until(lambda: with_checkpoints() == {"t"})
    assert user.read(f"/threads/{copy}")["metadata"] == {"name": secret}
    age_threads(23)
    until(lambda: user.read(f"/threads/{copy}")["metadata"] == {})
    assert with_checkpoints() == {"t"} and user.read("/threads/t")["metadata"] == {"name": secret}
    age(stack, run_id, 31)
    until(lambda: not mentions(stack, org, secret))
