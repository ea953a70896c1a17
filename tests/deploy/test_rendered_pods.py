"""The chart has not drifted from the code: its commands, variables and probes make an installation that works."""

import contextlib
import signal
import time

import jwt
import pytest

from runstead.internal.assistants import default_assistant_id
from tests.deploy.chart import POOL, SERVICES, render
from tests.deploy.local_pods import running_pods
from tests.harness import Caller, until


@pytest.fixture(scope="module")
def pods(tmp_path_factory):
    """Through the stages of `helm install --wait`."""
    with running_pods(render(*POOL), tmp_path_factory.mktemp("pods")) as pods:
        until(pods.children["postgresql"].is_ready, 90)
        for service in SERVICES:
            until(lambda service=service: pods.passes(service, "startupProbe"), 120)
        until(lambda: pods.passes("worker", "readinessProbe"), 120)
        for owner in ("run-api", "manifest", "audit"):
            assert pods.passes(owner, "livenessProbe") and not pods.passes(owner, "readinessProbe")

        migrated = pods.run("migrate")
        assert migrated.returncode == 0, migrated.stderr
        until(
            lambda: all(
                pods.passes(component, "readinessProbe") for component in ("nats", "worker-reports", *SERVICES)
            ),
            60,
        )
        applied = pods.run("apply")
        assert "agent support: version 1, published" in applied.stdout, applied.stderr
        yield pods


def caller(pods, role, org="acme"):
    env = pods.environment("test")
    claims = {"org_id": org, "sub": role, "roles": [role], "exp": int(time.time()) + 600}
    claims |= {"iss": env["RUNSTEAD_JWT_ISSUER"], "aud": env["RUNSTEAD_JWT_AUDIENCE"]}
    return Caller(env["GATEWAY_URL"], jwt.encode(claims, env["RUNSTEAD_JWT_SECRET"]))


def test_a_refund_is_approved_paid_once_and_audited(pods):
    user, approver, auditor = (caller(pods, role) for role in ("user", "approver", "auditor"))
    run_id = user.start("Order A-1002 arrived damaged.")
    [approval] = user.pending(run_id)
    assert approver.decide(run_id, approval, "approve").status_code == 200
    user.reach(run_id, "succeeded")

    assert (pods.project / "refunds.txt").read_text() == "Refunded $249.00 for order A-1002.\n"
    wanted = {"approval.granted", "effect.succeeded"}
    until(lambda: wanted <= {entry["action"] for entry in auditor.read("/audit", run_id=run_id)["entries"]})
    assert "Violation" not in pods.children["nats"].log.read_text()


@contextlib.contextmanager
def frozen(child):
    child.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        child.signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("blocked", "its_org", "other_org"), [("worker-reports", "initech", "acme"), ("worker", "acme", "hooli")]
)
def test_a_pool_and_the_shared_workers_neither_take_nor_delay_each_others_runs(pods, blocked, its_org, other_org):
    stalled, other = caller(pods, "user", its_org), caller(pods, "user", other_org)
    with frozen(pods.children[blocked]):
        run_ids = [stalled.start("Hello.") for _ in range(3)]
        other.reach(other.start("Hello."), "succeeded")
        assert {stalled.run(run_id)["status"] for run_id in run_ids} == {"queued"}
        assert other.read(f"/assistants/{default_assistant_id('support')}/graph")["graph"]["nodes"]

    for run_id in run_ids:
        stalled.reach(run_id, "succeeded")
    assert "Violation" not in pods.children["nats"].log.read_text()


def test_helm_test_passes_on_a_trial(pods):
    tested = pods.run("test")
    assert tested.returncode == 0, tested.stderr
    assert "event: run.succeeded" in tested.stdout


@pytest.mark.parametrize(
    ("env", "cause"), [({"AGENT": "nobody"}, "AGENT_NOT_FOUND"), ({"INPUT": '"Order A-1002"'}, "waiting_for_user")]
)
def test_helm_test_fails_and_says_why(pods, env, cause):
    tested = pods.run("test", **env)
    assert tested.returncode == 1 and cause in tested.stderr
