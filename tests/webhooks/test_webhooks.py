"""Webhooks from a real stack to a receiver on loopback, checked with the standard's own library."""

import asyncio
import json
import re
from datetime import datetime
from pathlib import Path

import asyncpg
import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from typer.testing import CliRunner

from runstead.cli.main import app
from runstead.client import Client
from runstead.internal.v1.delivery_pb2 import ReportTriesRequest, TakeDeliveriesRequest, TryReport
from runstead.internal.v1.delivery_pb2_grpc import DeliveryServiceStub
from runstead.run_api.webhooks.outbox import EVENTS
from tests.harness import Hold, call, fresh, until

DOCS = (Path(__file__).parents[2] / "docs/webhooks.md").read_text()


def subscribe(admin, receiver, name="shop", **fields):
    """Returns the secret."""
    return (
        admin.put(f"/webhooks/{name}", {"url": f"{receiver.url}/{name}", **fields}).raise_for_status().json()["secret"]
    )


def cancelled_run(user, model):
    """A run that cannot end by itself, since it needs an approval, and is cancelled at once."""
    run_id = user.start(model.script(call("refund_order", order_id=fresh("order"), amount_cents=20_000)))
    user.cancel(run_id)
    return run_id


def deliveries(admin, count=1, **filters):
    return until(lambda: len(found := admin.read("/deliveries", **filters)["deliveries"]) == count and found)


def tried(admin, times):
    """The org's only delivery, once it has been tried that often."""
    return until(lambda: len((delivery := deliveries(admin)[0])["tries"]) == times and delivery)


def verifies(secret, request):
    try:
        return bool(Webhook(secret).verify(request.sent, request.headers))
    except WebhookVerificationError:
        return False


def make_due(stack, org, tries_made):
    statement = "UPDATE run_api.deliveries SET due_at = now(), tries_made = $2 WHERE org_id = $1 AND status = 'pending'"
    stack.sql(statement, org, tries_made)


def test_a_webhook_is_put_read_changed_listed_and_deleted(admin):
    first, again = (admin.put("/webhooks/shop", {"url": "https://shop.invalid/a?token=quince"}) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200) and first.json() == again.json()
    changed = admin.put("/webhooks/shop", {"url": "https://shop.invalid/b", "events": ["run.failed"]}).json()
    assert changed["secret"] == first.json()["secret"] and changed["events"] == ["run.failed"]
    assert admin.read("/webhooks")["webhooks"] == [admin.read("/webhooks/shop")] == [{**changed, "secret": None}]
    assert [admin.delete("/webhooks/shop").status_code for _ in range(2)] == [200, 404]
    entries = until(lambda: len(found := admin.read("/audit")["entries"]) == 3 and found)
    assert [entry["action"] for entry in entries] == ["webhook.deleted", "webhook.set", "webhook.set"]
    assert "quince" not in str(entries) and changed["secret"] not in str(entries)
    statuses = [admin.put(f"/webhooks/w{n}", {"url": "https://shop.invalid/"}).status_code for n in range(21)]
    assert statuses == [201] * 20 + [429]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"url": None}, "url is required"),
        ({"url": "shop.invalid/hook"}, "must be a URL"),
        ({"url": "ftp://shop.invalid/"}, "must be a URL"),
        ({"url": "https://shop.invalid:99999/"}, "must be a URL"),
        ({"url": "https://shop.invalid/\r\nx:y"}, "must be a URL"),
        ({"url": "https://me:secret@shop.invalid/"}, "password"),
        ({"events": ["model.delta"]}, "not one of run."),
    ],
)
def test_a_wrong_webhook_is_refused_with_its_cause(admin, fields, cause):
    response = admin.put("/webhooks/shop", {"url": "https://shop.invalid/", **fields})
    assert response.status_code == 400 and cause in response.json()["detail"]


def test_each_webhook_gets_the_events_that_it_asks_for_signed_with_its_own_secret(
    stack, admin, user, approver, model, receiver
):
    shop, tools = subscribe(admin, receiver), subscribe(admin, receiver, "tools", events=["tool.completed"])
    subscribe(stack.caller(fresh("org"), "admin"), receiver, "stranger")
    ticket = model.script(call("refund_order", order_id=fresh("order"), amount_cents=20_000), "已退款。")
    run_id = user.start(ticket, metadata={"ticket": 2**70}, thread_id="t")
    [pending] = user.pending(run_id)
    approver.decide(run_id, pending, "approve")
    logged = deliveries(admin, 3, status="delivered")

    got = {request.body["type"]: request for request in receiver.received}
    signers = {type: (request.path, verifies(shop, request), verifies(tools, request)) for type, request in got.items()}
    assert len(receiver.received) == 3 and signers == {
        "run.waiting": ("/shop", True, False),
        "tool.completed": ("/tools", False, True),
        "run.succeeded": ("/shop", True, False),
    }
    assert {one["event"]: one["delivery_id"] for one in logged} == {t: r.headers["webhook-id"] for t, r in got.items()}
    assert got["run.waiting"].body["data"]["pending"] == [pending]
    last, documented = user.events(run_id)[-1], json.loads(re.search(r"```json\n(.*?)```", DOCS, re.S)[1])
    about = {"org_id": user.org, "run_id": run_id, "agent": "support", "thread_id": "t", "metadata": {"ticket": 2**70}}
    data = {**about, **last.data, "sequence": last.sequence, "truncated": False}
    assert got["run.succeeded"].body == {"type": last.type, "timestamp": last.envelope["at"], "data": data}
    assert data.keys() == documented["data"].keys() and all(f"`{event}`" in DOCS for event in EVENTS)
    until(lambda: len(admin.read("/audit", action="webhook.delivered")["entries"]) == 3)


def test_a_failure_is_tried_again_later_and_later_and_can_be_resent(stack, admin, user, model, receiver, org):
    secret = subscribe(admin, receiver, events=["run.cancelled"])
    receiver.respond = lambda _: (500, {})
    cancelled_run(user, model)

    def pause(delivery):
        later, last = delivery["next_try_at"], delivery["tries"][-1]["at"]
        return (datetime.fromisoformat(later) - datetime.fromisoformat(last)).total_seconds()

    assert 5 <= pause(tried(admin, 2)) <= 6  # the second try comes by itself
    receiver.respond = lambda _: (429, {"Retry-After": "900"})
    make_due(stack, org, tries_made=2)
    assert pause(tried(admin, 3)) == 900
    make_due(stack, org, tries_made=10)
    assert (failed := tried(admin, 4))["status"] == "failed" and failed["next_try_at"] is None

    receiver.respond = lambda _: (200, {})
    assert admin.post(f"/deliveries/{failed['delivery_id']}/resend").json()["status"] == "pending"
    delivered = tried(admin, 5)
    assert [one["http_status"] for one in delivered["tries"]] == [500, 500, 429, 429, 200]
    assert delivered["status"] == "delivered" and all(verifies(secret, request) for request in receiver.received)
    assert len({(request.headers["webhook-id"], request.sent) for request in receiver.received}) == 1
    assert stack.metric("run-api", "runstead_webhook_tries_total", outcome="failed")


def test_gone_and_forbidden_end_a_delivery_at_once(admin, user, model, receiver):
    subscribe(admin, receiver, events=["run.cancelled"])
    receiver.respond = lambda _: (410, {})
    admin.put("/webhooks/far", {"url": "https://shop.invalid/", "events": ["run.cancelled"]})
    cancelled_run(user, model)
    tries = {one["webhook"]: one["tries"] for one in deliveries(admin, 2, status="failed")}
    [gone], [forbidden] = tries["shop"], tries["far"]
    assert gone["http_status"] == 410 and "ALLOWED_HOSTS" in forbidden["error"]


def test_a_deleted_webhooks_deliveries_go_nowhere_even_if_its_name_is_used_again(stack, admin, user, model, receiver):
    subscribe(admin, receiver, events=["run.cancelled"])
    receiver.respond = lambda _: (503, {"Retry-After": "900"})
    cancelled_run(user, model)
    tried(admin, 1)
    admin.delete("/webhooks/shop")
    subscribe(admin, receiver)
    make_due(stack, admin.org, tries_made=1)
    assert tried(admin, 2)["tries"][-1]["error"] == "the webhook was deleted" and len(receiver.received) == 1


def test_after_a_rotation_both_secrets_verify_until_the_old_one_expires(admin, user, model, receiver):
    first = subscribe(admin, receiver, events=["run.cancelled"])
    second = admin.post("/webhooks/shop/rotate").json()["secret"]
    assert admin.post("/webhooks/shop/rotate", {"secret": second}).json()["secret"] == second  # a repeat
    cancelled_run(user, model)
    delivery_id = tried(admin, 1)["delivery_id"]
    third = admin.post("/webhooks/shop/rotate", {"keep_old_seconds": 0}).json()["secret"]
    admin.post(f"/deliveries/{delivery_id}/resend")
    tried(admin, 2)
    verified = [[verifies(secret, request) for secret in (first, second, third)] for request in receiver.received]
    assert verified == [[True, True, False], [False, False, True]]
    assert admin.post("/webhooks/shop/rotate", {"secret": "whsec_c2hvcnQ="}).status_code == 400


def test_a_slow_receiver_delays_no_other(admin, user, model, receiver):
    for name in "slow", "quick":
        subscribe(admin, receiver, name, events=["run.cancelled"])
    hold = Hold(times=100)
    receiver.respond = lambda request: (request.path == "/slow" and hold.block()) or (200, {})
    try:
        for _ in range(20):
            cancelled_run(user, model)
        deliveries(admin, 20, webhook="quick", status="delivered")
        slow = deliveries(admin, 20, webhook="slow", status="pending")
        held = [request for request in receiver.received if request.path == "/slow"]
        assert len(held) - sum(len(one["tries"]) for one in slow) <= 16 <= len(held)
    finally:
        hold.release()
    deliveries(admin, 40, status="delivered")
    page = admin.read("/deliveries", page_size=30)
    assert len(deliveries(admin, 10, page_token=page["next_page_token"])) == 10


def test_a_runs_own_webhook_hears_when_it_pauses_and_ends_and_a_replay_sends_nothing(
    stack, admin, user, approver, model, receiver
):
    ticket = model.script(call("refund_order", order_id=fresh("order"), amount_cents=20_000), "Done.")
    run_id = user.start(ticket, webhook=f"{receiver.url}/mine", metadata={"large": "x" * 9000}, thread_id="t")
    approver.decide(run_id, user.pending(run_id)[0], "approve")
    logged = deliveries(admin, 2, run_id=run_id, status="delivered")
    assert [(one["webhook"], one["event"]) for one in logged] == [(None, "run.succeeded"), (None, "run.waiting")]
    for request in receiver.received:
        assert request.path == "/mine" and "webhook-signature" not in request.headers
        assert (request.body["data"]["metadata"], request.body["data"]["truncated"]) == (None, True)

    subscribe(admin, receiver, events=EVENTS)
    replay = admin.post(f"/runs/{run_id}/replay", {"idempotency_key": fresh("key")}).json()
    admin.reach(replay["run_id"], "succeeded")
    assert admin.read("/deliveries")["deliveries"] == logged

    admin.post("/threads/t/erase").raise_for_status()
    assert admin.read("/deliveries")["deliveries"] == []
    assert stack.sql("SELECT FROM run_api.agent_runs WHERE org_id = $1 AND webhook IS NOT NULL", admin.org) == []
    assert user.create("Hi.", webhook="mine").status_code == 400


def test_an_event_and_its_delivery_are_written_together_and_a_lost_try_is_repeated(idle_stack, org, model, receiver):
    admin = idle_stack.caller(org, "admin")
    subscribe(admin, receiver)
    run_id = admin.start("Hello.")
    with idle_stack.failing("deliveries", org):
        assert admin.post(f"/runs/{run_id}/cancel").status_code == 500
    assert admin.run(run_id)["status"] == "queued"
    admin.cancel(run_id)

    stub, credentials = DeliveryServiceStub(idle_stack.channel()), idle_stack.credentials("dispatcher")

    def take():
        return list(stub.TakeDeliveries(TakeDeliveriesRequest(limit=10), metadata=credentials).requests)

    [lost] = take()
    assert take() == []
    make_due(idle_stack, org, tries_made=0)
    [again] = take()
    for request, status in (lost, 410), (again, 200), (again, 410):
        stub.ReportTries(
            ReportTriesRequest(reports=[TryReport(key=request.key, http_status=status)]), metadata=credentials
        )
    assert tried(admin, 1)["status"] == "delivered" and lost.body == again.body


def test_an_org_without_webhooks_does_not_touch_their_outbox(stack, user, model):
    with stack.failing("deliveries", user.org):
        user.finish(model.script("Hello."))


async def test_the_client_manages_webhooks(stack, admin, model, receiver):
    async with Client(stack.address(), admin.token) as client:
        made = await client.put_webhook("shop", receiver.url, events=["run.succeeded"])
        rotated = await client.rotate_secret("shop")
        assert made.secret != rotated.secret and made.secret not in repr(made)
        assert await client.webhooks() == [await client.get_webhook("shop")]
        await client.create("support", model.script("Hi."), webhook=receiver.url)
        deliveries(admin, 2, status="delivered")
        [delivery] = [one async for one in client.deliveries(webhook="shop")]
        assert delivery.tries[0].http_status == 200
        assert (await client.resend(delivery.delivery_id)).status == "pending"
        until(lambda: len(receiver.received) == 3)
        await client.delete_webhook("shop")
        assert await client.webhooks() == []


def test_the_command_line_manages_webhooks(admin, user, model, receiver):
    def cli(*arguments):
        result = CliRunner().invoke(app, ["webhooks", *arguments, "--url", admin.url, "--token", admin.token])
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "whsec_" in cli("put", "shop", receiver.url, "--event", "run.cancelled")
    secret = json.loads(cli("rotate", "shop", "--json"))["secret"]
    assert receiver.url in cli("list") and "whsec_" not in cli("get", "shop")
    cancelled_run(user, model)
    delivery_id = tried(admin, 1)["delivery_id"]
    assert re.search(f"{delivery_id} .* delivered +1 +200", cli("deliveries", "shop", "--status", "delivered"))
    cli("resend", delivery_id)
    tried(admin, 2)
    example = {"secret": secret, "body": receiver.received[-1].sent, "headers": receiver.received[-1].headers}
    exec(re.search(r"```python\n(.*?)```", DOCS, re.S)[1], example)
    assert example["event"]["type"] == "run.cancelled"
    cli("delete", "shop")
    assert cli("list") == "No webhooks.\n"


def test_a_threads_time_to_live_counts_from_its_runs_end_and_waits_for_its_deliveries(
    stack, admin, model, receiver, org
):
    def change(table, assignments, condition="true"):
        stack.sql(f"UPDATE run_api.{table} SET {assignments} WHERE org_id = $1 AND {condition}", org)

    def expire_and_see_what_is_left():
        change("threads", "expires_at = now()", "visibility IS NULL")
        until(lambda: not stack.sql("SELECT FROM run_api.threads WHERE org_id = $1 AND expires_at <= now()", org))
        return {name for name in names if admin.get(f"/threads/{name}").status_code == 200}

    names = ("just-ended", "unsent", "old")
    for name in names:
        admin.post("/threads", {"thread_id": name, "ttl_seconds": 3600}).raise_for_status()
        admin.finish(model.script("Done."), thread_id=name, **({"webhook": receiver.url} if name == "unsent" else {}))
    deliveries(admin, status="delivered")
    change("deliveries", "status = 'pending', ended_at = NULL, due_at = now() + interval '1 hour'")
    change("agent_runs", "finished_at = now() - interval '2 hours'", "thread_id <> 'just-ended'")
    assert expire_and_see_what_is_left() == {"just-ended", "unsent"}

    make_due(stack, org, tries_made=0)
    deliveries(admin, status="delivered")
    assert expire_and_see_what_is_left() == {"just-ended"}


async def test_a_state_that_is_large_broken_or_slow_holds_up_no_other_delivery(stack, admin, model, receiver, org):
    def resend():
        """Returns the error of the next try of the delivery with the state, once the other one has arrived."""
        statement = """
            UPDATE run_api.deliveries SET status = 'pending', ended_at = NULL, due_at = now(), try_id = NULL,
            tries = '{}', tries_made = 10 WHERE org_id = $1
        """
        stack.sql(statement, org)
        deliveries(admin, run_id=plain, status="delivered")
        return until(lambda: deliveries(admin, run_id=stateful)[0]["tries"])[0]["error"]

    def values():
        return [request.body["values"] for request in receiver.received if request.path == "/state"][-1]

    stateful = admin.finish(model.script("Hi."), webhook=f"{receiver.url}/state", graph={"durability": "sync"})[
        "run_id"
    ]
    plain = admin.finish(model.script("Hi."), webhook=receiver.url)["run_id"]
    deliveries(admin, 2, status="delivered")
    assert values()["messages"]

    blocker = await asyncpg.connect(stack.wiring["ADMIN_DATABASE_URL"])
    try:
        await blocker.execute("BEGIN; LOCK run_api.checkpoint_writes")
        assert "could not be made" in await asyncio.to_thread(resend)
    finally:
        await blocker.close()

    # Decoding these contents fails, so the large ones arrive only if the reading stops before that.
    spoil = "UPDATE run_api.contents SET body = convert_to(repeat('x', $2), 'UTF8') WHERE org_id = $1"
    await asyncio.to_thread(stack.sql, spoil, org, 10)
    assert "could not be made" in await asyncio.to_thread(resend)
    await asyncio.to_thread(stack.sql, spoil, org, 300_000)
    assert await asyncio.to_thread(resend) is None and values() is None
