import signal


def test_a_run_whose_manifest_cannot_be_recorded_calls_no_model(stack, user, org, model):
    constraint = f"CHECK (org_id <> '{org}' OR manifest IS NULL) NOT VALID"
    stack.sql(f"ALTER TABLE run_api.agent_runs ADD CONSTRAINT no_manifest {constraint}")
    try:
        run = user.reach(user.start(ticket := model.script("Never."), "recovering"), "failed")
    finally:
        stack.sql("ALTER TABLE run_api.agent_runs DROP CONSTRAINT no_manifest")
    assert (run["error"]["code"], run["manifest"], model.requests(ticket)) == ("manifest_persist_failed", None, [])


def test_new_code_finishes_a_paused_run_and_reports_the_drift(stack, user, approver, admin, payments, order, refund):
    run_id = user.start(refund("refund_order", order, 90_000), "recovering")
    paused = user.reach(run_id, "waiting_for_user")
    stack.restart("worker", number=signal.SIGTERM, env={"RUNSTEAD_CODE_REVISION": "next"})
    approver.decide(run_id, paused["pending"][0], "approve").raise_for_status()

    assert user.reach(run_id, "succeeded")["manifest"] == paused["manifest"]
    assert user.event(run_id, "manifest.drifted").data["code_revision"] == "next"
    assert [attempt["code_revision"] for attempt in admin.trace(run_id)["attempts"]] == ["unresolved", "next"]
    assert payments.paid(order) == [90_000]
