"""Steps and budgets. Each scripted turn uses 120 tokens and costs $0.14."""

import pytest

from tests.harness import Turn, call

LOOKUP = call("lookup_order", order_id="x")


def code(trace):
    return trace["run"]["error"]["code"]


def test_the_step_limit_is_exact_and_a_summariser_uses_none_of_it(play, model, limited):
    agent = limited(max_execution_steps=3, summary_threshold_tokens=1_000_000)
    assert [step["node"] for step in play(model.script(LOOKUP, "Done."), agent)["steps"]] == ["model", "tools", "model"]
    trace = play(model.script(LOOKUP), agent, "failed")
    assert (code(trace), len(trace["steps"])) == ("max_steps_exceeded", 3)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"max_execution_steps": 4}, "max_steps_exceeded"),
        ({"max_total_tokens": 240}, "budget_exceeded"),
        ({"max_cost_usd": "0.28"}, "budget_exceeded"),
    ],
    ids=str,
)
def test_a_limit_holds_across_a_pause(admin, approver, model, limited, order, limits, expected):
    ticket = model.script(call("refund_order", order_id=order, amount_cents=90_000), LOOKUP)
    run_id = admin.start(ticket, limited(**limits))
    approver.decide(run_id, admin.pending(run_id)[0], "approve")
    run = admin.reach(run_id, "failed")
    assert (run["error"]["code"], run["attempt"], len(model.requests(ticket))) == (expected, 2, 2)


def test_an_own_graph_is_held_to_its_budget(play, model):
    ticket = model.script(LOOKUP)
    trace = play(ticket, "models-own-capped", "failed")
    assert (code(trace), trace["usage"]["cost_usd"], len(model.requests(ticket))) == ("budget_exceeded", "0.28", 2)


def test_a_model_without_a_price_is_refused_under_a_cost_limit(play, model, limited, operator, org):
    ticket = model.script("Never.")
    by_run = play(ticket, limited("models-unpriced", max_cost_usd="100"), "failed")
    assert operator.put(f"/orgs/{org}/quota", {"monthly_cost_usd": "100"}).is_success
    by_month = play(ticket, "models-unpriced", "failed")
    assert (code(by_run), code(by_month), model.requests(ticket)) == ("budget_exceeded", "budget_exceeded", [])
    assert "openai:scripted-unpriced has no price" in by_run["run"]["error"]["message"]


def test_a_model_that_reports_no_usage_cannot_outrun_a_budget(play, model, limited):
    ticket = model.script(Turn(calls=[LOOKUP], usage=None))
    trace = play(ticket, limited(max_total_tokens=10_000), "failed")
    assert (code(trace), len(model.requests(ticket))) == ("budget_exceeded", 1)


def test_the_monthly_budget_spans_runs(play, model, operator, org):
    assert operator.put(f"/orgs/{org}/quota", {"monthly_cost_usd": "0.42"}).is_success
    play(model.script("Hello."))
    endless, late = model.script(LOOKUP), model.script("Never.")
    assert [code(play(ticket, status="failed")) for ticket in (endless, late)] == ["budget_exceeded"] * 2
    assert (len(model.requests(endless)), len(model.requests(late))) == (2, 0)
