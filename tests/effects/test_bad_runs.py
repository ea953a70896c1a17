"""What users' code does wrong stays within its own run."""

import json

import pytest

from tests.harness import API_KEY, call


def failure(user, run_input, agent="fx-misbehaving"):
    run = user.reach(user.start(run_input, agent), "failed")
    assert run["attempt"] == 1
    return run["error"]


def test_sys_exit_fails_its_own_run_and_not_the_worker(stack, user, model):
    workers = stack.pids("worker")
    errors = [failure(user, {"order_id": how}) for how in ("exit", "exit in a task")]
    errors.append(failure(user, model.script(call("exit_process", how="in a sync tool")), "fx"))

    assert all(error["code"] == "agent_error" and "SystemExit(3)" in error["message"] for error in errors), errors
    assert stack.pids("worker") == workers


def test_a_secret_reaches_no_error_event_trace_or_log(stack, user, admin, model):
    failed = user.reach(user.start({"order_id": "secret"}, "fx-misbehaving"), "failed")
    rejected = user.finish(model.script(call("odd_result", kind="leak"), "Done."), "fx")

    assert failed["error"]["message"] == "ValueError: the key [secret] was refused\ufffd"
    for run_id in (failed["run_id"], rejected["run_id"]):
        assert API_KEY not in json.dumps([admin.trace(run_id), [event.envelope for event in user.events(run_id)]])
    assert "the key [secret] was refused" in stack.log("worker") and API_KEY not in stack.log("worker")


def test_a_runs_error_does_not_quote_the_system_prompt(user, model):
    error = failure(user, model.script("Hello."), "fx-quoting")
    assert error["code"] == "agent_error" and "PERSIMMON" not in error["message"]


def test_a_result_that_is_hard_to_store_is_mended_or_marked(user, admin, model):
    ticket = model.script([call("odd_result", kind=kind) for kind in ("text", "values", "huge")], "Done.")
    calls = admin.trace(user.finish(ticket, "fx")["run_id"])["tool_calls"]

    results = {one["args"]["kind"]: one["result"] for one in calls}
    assert (results["text"], results["values"]) == ("a\ufffdb\ufffd", [None, 2**53 + 1, "1.10"])
    assert "[truncated: " in results["huge"][-50:] and results["huge"] in model.tool_results(ticket)


@pytest.mark.parametrize(("how", "advice"), [("blocking invoke", "await its ainvoke"), ("bare thread", "to_thread")])
def test_an_effect_that_cannot_be_guarded_refuses_to_run(how, advice, user, payments):
    assert advice in failure(user, {"order_id": how, "amount_cents": 500})["message"]
    assert payments.requests(how) == []


def test_a_run_fails_at_its_time_out(user):
    assert failure(user, {"order_id": "sleep"}, "fx-timed")["code"] == "timeout"


def test_a_string_is_no_input_for_a_graph_without_messages(user):
    assert failure(user, "Hello.")["code"] == "invalid_input"


def test_a_graph_gets_its_runs_context(user):
    assert user.finish({}, "fx-with-context", context={"plan": "gold"})["output"] == {"result": {"plan": "gold"}}
