import contextlib
import dataclasses
import functools
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from runstead._local.devstack.stack import SERVICES
from tests.harness import Hold, Turn, call, fresh, together, until

CUSTOMERS = 4
LONGEST_LOAD_SECONDS = 200


def balancer(stack, caller):
    """Gives the caller at each gateway in turn, leaving out one that is not ready. It repeats no request."""
    gateways = itertools.cycle(list(zip(stack.children["gateway"], stack.gateway_urls, strict=True)))

    def pick():
        gateway, url = next(gateways)
        return gateway.is_ready() and url

    return lambda: dataclasses.replace(caller, url=until(pick))


@contextlib.contextmanager
def load(stack, user, refund):
    """Refunds that no provider would recognise as repeats. Yields their runs by order, and fails if a request does."""
    balanced, runs, enough = balancer(stack, user), {}, threading.Event()
    deadline = time.monotonic() + LONGEST_LOAD_SECONDS

    def customer():
        while not enough.is_set() and time.monotonic() < deadline:
            order = fresh("order")
            created = balanced().create(refund(order, "refund_blind"))
            assert created.is_success, created.text
            run = created.json()
            runs[order] = run["run_id"]
            while run["status"] in ("queued", "running") and time.monotonic() < deadline:
                run = balanced().read(f"/runs/{run['run_id']}", wait=5)
            assert run["status"] == "succeeded", run
            balanced().read("/agents")
            enough.wait(0.2)  # leaves the replicas that start some CPU

    with ThreadPoolExecutor(CUSTOMERS) as pool:
        customers = [pool.submit(customer) for _ in range(CUSTOMERS)]
        try:
            yield runs
        finally:
            enough.set()
        for one in customers:
            one.result()


def roll(stack, kind):
    for replica, child in enumerate(stack.children[kind]):
        old = child.process
        stack.restart(kind, replica, signal.SIGTERM, {"RUNSTEAD_CODE_REVISION": "second"})
        assert old.returncode == 0, f"{child.name} did not stop cleanly"


def test_a_rolling_restart_under_load_loses_nothing_and_pays_once(
    stack, org, user, approver, admin, model, payments, refund
):
    waiting, thinking, paying = (fresh("order") for _ in range(3))
    thought, payment = Hold(), payments.hold_reply(paying)
    refund_later = Turn(calls=[call("refund_blind", order_id=thinking, amount_cents=90_000)], hold=thought)
    straddling = {
        waiting: user.start(refund(waiting)),
        thinking: user.start(model.script(refund_later, "Done.")),
        paying: user.start(refund(paying, "refund_blind")),
    }
    paused = user.reach(straddling[waiting], "waiting_for_user")
    thought.wait_reached()
    payment.wait_reached()
    payer = admin.trace(straddling[paying])["attempts"][0]["worker"]
    [payer] = [worker for worker in stack.children["worker"] if payer.endswith(f"-{worker.pid}")]
    drains = payer.log.read_text().count("draining")

    def answer_during_the_drain():
        until(lambda: payer.log.read_text().count("draining") > drains, 100)
        payment.release()

    with load(stack, user, refund) as loaded:
        until(lambda: len(loaded) >= CUSTOMERS)
        # As in a Helm upgrade, the services roll side by side.
        together(answer_during_the_drain, *(functools.partial(roll, stack, kind) for kind in SERVICES))
    approver.decide(paused["run_id"], paused["pending"][0], "approve").raise_for_status()

    runs = straddling | loaded
    assert len(loaded) > 2 * CUSTOMERS
    for order, run_id in runs.items():
        user.reach(run_id, "succeeded")
        assert (payments.paid(order), len(payments.requests(order))) == ([90_000], 1)
    outcomes = stack.sql("SELECT DISTINCT outcome FROM run_api.attempts WHERE org_id = $1", org)
    assert {outcome for (outcome,) in outcomes} == {"succeeded", "paused", "released"}
    counted = stack.sql("SELECT count(*), sum(crashes) FROM run_api.run_counters WHERE org_id = $1", org)
    assert tuple(counted[0]) == (len(runs), 0)
    until(lambda: admin.read("/audit/verify")["entries"] == len(runs) + 1)  # each refund, and the approval
    assert admin.read("/audit/verify")["valid"]

    assert user.run(paused["run_id"])["manifest"] == paused["manifest"]
    assert user.event(paused["run_id"], "manifest.drifted").data["code_revision"] == "second"
    assert [attempt["code_revision"] for attempt in admin.trace(paused["run_id"])["attempts"]] == ["first", "second"]


@contextlib.contextmanager
def revision(stack, number):
    schemas = ("run_api", "manifest", "audit")
    real = {schema: stack.sql(f"SELECT version_num FROM {schema}.alembic_version")[0][0] for schema in schemas}
    try:
        for schema in schemas:
            stack.sql(f"UPDATE {schema}.alembic_version SET version_num = $1", number)
        yield
    finally:
        for schema in schemas:
            stack.sql(f"UPDATE {schema}.alembic_version SET version_num = $1", real[schema])


def test_services_are_not_ready_on_an_older_schema_and_accept_a_newer_one(stack, user, model, migrate):
    owners = [child for kind in ("run-api", "manifest", "audit") for child in stack.children[kind]]
    with revision(stack, "0000"):
        until(lambda: not any(child.is_ready() for child in owners))
        with revision(stack, "9999"):
            until(lambda: all(child.is_ready() for child in owners))
            migrate()  # as the release before does, when it is rolled back to
            user.finish(model.script("Done."))
