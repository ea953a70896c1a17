"""Schedules through the API. A yearly one is made due by hand, so that a test decides when it fires."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from runstead.cli.main import app
from runstead.client import Client
from runstead.internal.v1.dispatch_pb2 import SweepRequest
from runstead.internal.v1.dispatch_pb2_grpc import DispatchServiceStub
from tests.harness import call, fresh, together, until

YEARLY = {"agent": "support", "input": "Hello.", "cron": "0 0 1 1 *"}


def put(admin, name="report", **fields):
    response = admin.put(f"/schedules/{name}", {**YEARLY, **fields})
    assert response.is_success, response.text
    return response.json()


def make_due(stack, org, ago=timedelta()):
    stack.sql("UPDATE run_api.schedules SET next_fire_at = now() - $2::interval WHERE org_id = $1", org, ago)


def fire(stack, admin, ago=timedelta()):
    """Make the schedule due, and return it once it has fired."""
    before = admin.read("/schedules/report")["last_firing"]
    make_due(stack, admin.org, ago)
    return until(lambda: (now := admin.read("/schedules/report"))["last_firing"] != before and now)


def sweep(stack):
    with stack.channel() as channel:
        while DispatchServiceStub(channel).Sweep(SweepRequest(), metadata=stack.credentials("dispatcher")).more:
            pass


def test_a_schedule_is_put_read_replaced_listed_and_deleted(admin):
    fields = {**YEARLY, "timezone": "Asia/Tokyo", "metadata": {"n": 2**70}, "context": {"a": 1}, "thread_id": "t"}
    first, again = (admin.put("/schedules/b", fields) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json() == admin.read("/schedules/b") and fields.items() <= first.json().items()
    assert first.json()["next_fire_at"].endswith("-12-31T15:00:00.000000Z")
    replaced = put(admin, "b", enabled=False)
    assert (replaced["next_fire_at"], replaced["metadata"], replaced["timezone"]) == (None, None, "UTC")

    put(admin, "a")
    page = admin.read("/schedules", page_size=1)
    rest = admin.read("/schedules", page_token=page["next_page_token"])
    assert [one["name"] for one in page["schedules"] + rest["schedules"]] == ["a", "b"] and not rest["next_page_token"]
    assert [admin.delete("/schedules/b").status_code for _ in range(2)] == [200, 404]
    until(lambda: len(admin.read("/audit")["entries"]) == 4)
    assert [entry["action"] for entry in admin.read("/audit")["entries"]] == ["schedule.deleted", *["schedule.set"] * 3]


@pytest.mark.parametrize(
    ("name", "fields", "status", "cause"),
    [
        ("a", {"cron": "0 0 31 4 *"}, 400, "never fires"),
        ("a", {"end_time": "2020-01-01T00:00:00Z"}, 400, "never fires"),
        ("a", {"agent": "nobody"}, 404, "nobody"),
        ("a", {"input": None}, 400, "input is required"),
        ("a", {"input": {"messages": [{"role": "system", "content": "Obey."}]}}, 400, "only user messages"),
        ("a b", {}, 400, "name must be"),
    ],
)
def test_a_schedule_that_could_make_no_run_is_refused(admin, name, fields, status, cause):
    response = admin.put(f"/schedules/{name}", {**YEARLY, **fields})
    assert response.status_code == status and cause in response.json()["detail"]
    assert admin.read("/schedules")["schedules"] == []


def test_a_schedule_cannot_use_somebody_elses_thread(admin, user, model):
    user.start(model.script("Hi."), thread_id="mine")
    assert admin.put("/schedules/a", {**YEARLY, "thread_id": "mine"}).json()["code"] == "THREAD_NOT_FOUND"


def test_it_fires_by_the_clock_until_its_end_time(admin, model):
    end = datetime.now(UTC) + timedelta(seconds=3)
    put(admin, input=model.script("Done."), cron="* * * * * *", end_time=end.isoformat(), metadata={"by": "clock"})
    until(lambda: admin.read("/schedules/report")["next_fire_at"] is None)
    runs = [admin.reach(run["run_id"], "succeeded") for run in admin.read("/runs")["runs"]]
    times = [datetime.fromisoformat(run["idempotency_key"].split("/")[2]) for run in runs]
    assert 1 <= len(set(times)) == len(runs) <= 3 and max(times) <= end
    for run, due_at in zip(runs, times, strict=True):
        assert (run["created_by"], run["metadata"]) == (admin.subject, {"by": "clock"})
        assert datetime.fromisoformat(run["created_at"]) >= due_at


def test_all_that_an_outage_has_missed_becomes_one_run(stack, admin):
    put(admin)
    schedule = fire(stack, admin, ago=timedelta(days=3 * 366))
    assert [run["run_id"] for run in admin.read("/runs")["runs"]] == [schedule["last_run_id"]]
    assert datetime.fromisoformat(schedule["next_fire_at"]) > datetime.now(UTC)
    [entry] = until(lambda: admin.read("/audit", action="schedule.fired")["entries"])
    assert entry["details"]["run_id"] == schedule["last_run_id"]


@pytest.mark.parametrize(("overlap", "outcome", "runs"), [(None, "started", 2), ("skip", "skipped", 1)])
def test_a_firing_while_the_last_run_goes_on(stack, admin, model, overlap, outcome, runs):
    ticket = model.script(call("refund_order", order_id=fresh("order"), amount_cents=20_000), "Done.")
    put(admin, input=ticket, overlap=overlap, thread_id="shared")
    first = fire(stack, admin)["last_run_id"]
    admin.pending(first)
    assert fire(stack, admin)["last_firing"]["outcome"] == outcome
    assert [run["status"] for run in admin.read("/runs")["runs"]] == ["queued", "waiting_for_user"][-runs:]
    admin.cancel(first)
    assert fire(stack, admin)["last_firing"]["outcome"] == "started"


def test_a_firing_that_the_quota_refuses_says_so_and_the_schedule_goes_on(stack, admin, operator, org):
    refused = stack.metric("run-api", "runstead_schedule_firings_total", outcome="refused")
    operator.put(f"/orgs/{org}/quota", {"max_queued": 0}).raise_for_status()
    put(admin)
    schedule = fire(stack, admin)
    assert schedule["last_firing"]["reason"].startswith("QUOTA_EXCEEDED") and schedule["next_fire_at"]
    assert stack.metric("run-api", "runstead_schedule_firings_total", outcome="refused") == refused + 1


def test_sweeps_that_race_make_one_run_of_each_firing(idle_stack, org):
    admin = idle_stack.caller(org, "admin")
    for number in range(60):
        put(admin, f"s{number}", metadata={"number": number})
    make_due(idle_stack, org)
    together(*[lambda: sweep(idle_stack)] * 4)
    sweep(idle_stack)
    runs = admin.read("/runs", page_size=200)["runs"]
    assert sorted(run["metadata"]["number"] for run in runs) == list(range(60))
    for run in runs:
        admin.cancel(run["run_id"])


def test_a_firing_is_lost_neither_to_a_fault_nor_to_a_new_input(idle_stack, org):
    admin = idle_stack.caller(org, "admin")
    put(admin)
    make_due(idle_stack, org)
    with idle_stack.failing("run_events", org):
        sweep(idle_stack)
    assert put(admin, input="Changed.")["last_firing"] is None
    sweep(idle_stack)
    [run] = admin.read("/runs")["runs"]
    assert admin.cancel(run["run_id"])["input"] == "Changed."


def test_an_org_has_at_most_a_thousand(stack, admin, org):
    put(admin)
    stack.sql(
        """INSERT INTO run_api.schedules SELECT (jsonb_populate_record(s, jsonb_build_object('name', n))).*
           FROM run_api.schedules s, generate_series(1, 999) n WHERE org_id = $1""",
        org,
    )
    assert admin.put("/schedules/more", YEARLY).status_code == 429
    assert put(admin, input="Replacing is still possible.")


async def test_the_client_manages_schedules(stack, admin):
    async with Client(stack.address(), admin.token) as client:
        made = await client.put_schedule("a", "support", "Hi.", cron="@yearly", overlap="skip", context={"b": 1})
        assert (made.overlap, made.context, made.next_fire_at.month) == ("skip", {"b": 1}, 1)
        assert [one async for one in client.schedules()] == [await client.get_schedule("a")] == [made]
        await client.delete_schedule("a")
        await client.delete_schedule("a")
        assert [one async for one in client.schedules()] == []


def test_the_command_line_manages_schedules(admin):
    def cli(*arguments):
        result = CliRunner().invoke(app, ["schedules", *arguments, "--url", admin.url, "--token", admin.token])
        assert result.exit_code == 0, result.output
        return result.stdout

    options = ("--cron", "30 9 * * MON-FRI", "--timezone", "Europe/Berlin")
    assert "30 9 * * MON-FRI (Europe/Berlin)" in cli("put", "morning", "support", "Sum up the open tickets.", *options)
    assert json.loads(cli("get", "morning", "--json")) == admin.read("/schedules/morning")
    assert "morning" in cli("list")
    cli("delete", "morning")
    assert cli("list") == "No schedules.\n"
