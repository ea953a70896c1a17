"""Which calls wait for a person, MCP tools among them."""

import json

import pytest

from tests.harness import call, fresh


@pytest.mark.parametrize(
    ("mode", "asked"),
    [
        ("default", {"large", "note"}),
        ("always_ask", {"large", "note", "small"}),
        ("always_trust", {"large"}),
    ],
)
def test_each_mode_asks_about_its_own_calls(admin, approver, model, payments, mode, asked):
    small, large, customer = fresh("small"), fresh("large"), fresh("note")
    calls = [
        call("lookup_order", order_id=small),
        call("find_customer", name="Ada"),
        call("refund_order", order_id=small, amount_cents=100),
        call("refund_order", order_id=large, amount_cents=20_000),
        call("add_note", customer=customer, text="refunded"),
    ]
    ticket = model.script(calls, call("list_notes", customer=customer), "Done.")
    run_id = admin.start(ticket, "crm-clerk", tool_approval_mode=mode)
    pending = admin.pending(run_id)
    subjects = [one["args"].get("order_id") or one["args"]["customer"] for one in pending]
    assert {subject.split("-")[0] for subject in subjects} == asked
    for one in pending:
        assert approver.decide(run_id, one, "approve").status_code == 200
    assert admin.reach(run_id, "succeeded")["manifest"]["tool_approval_mode"] == mode
    assert (payments.paid(small), payments.paid(large)) == ([100], [20_000])
    assert json.loads(model.tool_results(ticket)[-1]) == ["refunded"]


def test_a_rejected_or_malformed_mcp_call_is_never_sent(user, approver, model):
    customer = fresh("customer")
    ticket = model.script(
        call("add_note", customer=customer, text=7),
        call("add_note", customer=customer, text="rude"),
        call("list_notes", customer=customer),
        "Done.",
    )
    run_id = user.start(ticket, "crm-clerk")
    [pending] = user.pending(run_id)
    assert pending["args"]["text"] == "rude"
    approver.decide(run_id, pending, "reject")
    resources = user.reach(run_id, "succeeded")["manifest"]["resources"]
    malformed, _, notes = model.tool_results(ticket)
    assert "7 is not of type 'string'" in malformed and notes == "[]"
    [crm] = resources["mcps"]
    tools = {tool["name"]: tool for tool in resources["tools"]}
    assert crm["name"] == "crm" and all(len(tools[name]["schema_digest"]) == 64 for name in crm["tools"])
    assert (tools["add_note"]["effect"]["approval"], tools["list_notes"]["effect"]) == ("unless_trusted", False)


def test_an_mcp_server_that_dies_in_a_call_leaves_an_unknown_effect_and_comes_back(admin, model):
    run_id = admin.start(model.script(call("crm_crash")), "crm-clerk", tool_approval_mode="always_trust")
    assert [one["kind"] for one in admin.pending(run_id)] == ["unknown_effect"]
    ticket = model.script(call("find_customer", name="Ada"), "Done.")
    admin.finish(ticket, "crm-clerk")
    assert model.tool_results(ticket) == ["Ada is a plain customer"]


def test_an_mcp_error_after_the_handler_has_run_leaves_an_unknown_effect(admin, model):
    customer = fresh("customer")
    ticket = model.script(call("add_note", customer=customer, text="paid"))
    run_id = admin.start(ticket, "strict-crm-clerk", tool_approval_mode="always_trust")
    assert [one["kind"] for one in admin.pending(run_id)] == ["unknown_effect"]
    reading = model.script(call("list_notes", customer=customer), "Done.")
    admin.finish(reading, "strict-crm-clerk")
    assert model.tool_results(reading) == ['["paid"]']


def test_a_run_whose_mcp_server_cannot_start_gives_its_slot_back(user, model):
    ticket = model.script("Never.")
    run_id = user.start(ticket, "absent-crm-clerk")
    assert user.event(run_id, "run.requeued").data["reason"] == "mcp_unavailable"
    user.finish(model.script("Hello."))
    assert user.cancel(run_id)["manifest"] is None and model.requests(ticket) == []
