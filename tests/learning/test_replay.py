import json

import pytest

from tests.harness import call, fresh

AGENT = {"model": "default", "prompt": "Refund in full.", "tools": ["ring_bell", "refund_blind", "refund_order"]}


def replay(admin, run_id, status="succeeded", **body):
    reply = admin.post(f"/runs/{run_id}/replay", {"idempotency_key": fresh("key"), **body})
    assert reply.status_code == 201, reply.text
    return admin.reach(reply.json()["run_id"], status)


@pytest.mark.parametrize("agent", ["declared", "learning_react"])
def test_no_tool_is_called_whether_or_not_the_original_called_it(model, payments, admin, agent):
    admin.put("/agents/declared", AGENT).raise_for_status()
    first, second = fresh("order"), fresh("order")
    orders = [first]

    def turn(_):
        return [
            one
            for o in orders
            for one in (call("ring_bell", order_id=o), call("refund_blind", order_id=o, amount_cents=500))
        ]

    ticket = model.script(turn, "Done.")
    original = admin.finish(ticket, agent)["run_id"]
    told = model.tool_results(ticket)
    orders.append(second)
    again = replay(admin, original)

    assert again["replay_of"] == original
    assert model.tool_results(ticket)[:2] == told
    assert all("not performed" in result for result in model.tool_results(ticket)[2:])
    assert (sorted(payments.paid(first)), payments.requests(second)) == ([1, 500], [])
    statuses = sorted(one["status"] for one in admin.trace(again["run_id"])["tool_calls"])
    assert statuses == ["skipped", "skipped", "succeeded", "succeeded"]
    billed = admin.read("/usage", group_by="replay")["usage"]
    assert [(row["replay"], row["model_calls"]) for row in billed] == [(False, 2), (True, 2)]


def test_nobody_is_asked_for_an_approval(model, payments, user, approver, admin):
    order = fresh("order")
    ticket = model.script(call("refund_order", order_id=order, amount_cents=90_000), "Sorry.")
    original = user.start(ticket)
    approver.decide(original, user.pending(original)[0], "reject", comment="Too much.")
    user.reach(original, "succeeded")
    again = replay(admin, original)
    assert again["attempt"] == 1 and "Too much." in model.tool_results(ticket)[0]
    assert payments.requests(order) == []


def test_a_node_gets_recorded_answers_and_results(payments, admin):
    order = fresh("order")
    original = admin.start({"order_id": order}, "learning_direct")
    admin.decide(original, admin.pending(original)[0], "answer", value="green")
    output = admin.reach(original, "succeeded")["output"]
    assert replay(admin, original)["output"] == output
    assert (output["colour"], payments.paid(order)) == ("green", [1, 500])


def test_it_fails_rather_than_ask_a_new_question_or_call_a_tool_that_it_cannot_answer_for(payments, admin):
    order = fresh("order")
    unanswered = admin.start({"order_id": order}, "learning_direct")
    admin.pending(unanswered)
    admin.cancel(unanswered)
    detached = admin.finish({"order_id": order}, "learning_detached")["run_id"]
    for original in unanswered, detached:
        assert replay(admin, original, "failed")["error"]["code"] == "replay_diverged"
    assert payments.paid(order) == [1]


def test_it_sees_the_thread_as_the_original_found_it_and_leaves_it_alone(model, admin):
    tickets = [model.script(f"Answer {number}.") for number in range(4)]
    runs = [admin.finish(ticket, thread_id="t")["run_id"] for ticket in tickets[:3]]
    again = replay(admin, runs[1])
    original_prompt, replayed_prompt = model.prompts(tickets[1])
    assert replayed_prompt == original_prompt and "Answer 0." in str(replayed_prompt)
    admin.finish(tickets[3], thread_id="t")
    assert len(model.prompts(tickets[3])[0]) == 8
    assert admin.create("Go on.", thread_id=again["thread_id"]).status_code == 404
    assert admin.post("/threads/t/erase").json() == {"erased_runs": 5}


def test_refusals_and_repeats(model, admin):
    waiting = admin.start(model.script(call("refund_order", order_id=fresh("order"), amount_cents=90_000)))
    ended = admin.finish(model.script("Hello."))["run_id"]

    def ask(run_id, key, **body):
        reply = admin.post(f"/runs/{run_id}/replay", body, headers={"Idempotency-Key": key})
        return reply.json().get("code", reply.status_code)

    assert [ask(ended, "k"), ask(ended, "k"), ask(ended, "k", agent_version=1)] == [201, 200, "IDEMPOTENCY_CONFLICT"]
    assert ask(ended, "new", agent_version=99) == "AGENT_NOT_FOUND"
    [made] = admin.read("/runs", replay_of=ended)["runs"]
    assert ask(waiting, "new") == ask(made["run_id"], "new") == "NOT_REPLAYABLE"


def test_the_command_reports_changed_decisions_and_gates_on_them(stack, model, payments, admin):
    admin.put("/agents/refunds", AGENT).raise_for_status()
    plans = {"same": (500, 500), "changed": (500, 250), "dropped": (500, None), "new": (None, 500)}
    runs = {}
    for name, amounts in plans.items():

        def turn(body, order=fresh("order"), amounts=amounts):  # noqa: B008
            cents = amounts["half" in body["messages"][0]["content"]]
            return call("refund_blind", order_id=order, amount_cents=cents) if cents else "No refund."

        runs[admin.finish(model.script(turn, "Refunded."), "refunds")["run_id"]] = name
    admin.put("/agents/refunds", {**AGENT, "prompt": "Refund half."}).raise_for_status()

    command = ("replay", "--agent", "refunds", "--url", admin.url, "--token", admin.token)
    gated = stack.cli(*command, "--version", "2", "--max-changed", "50", "--json")
    report = json.loads(gated.stdout)
    found = {runs[run["run_id"]]: [one["change"] for one in run["decisions"]] for run in report["runs"]}
    assert found == {"same": [], "changed": ["changed"], "dropped": ["dropped"], "new": ["new"]}
    assert (report["answers_changed"], report["usage"]["from"]["cost_usd"]) == (2, "0.98")
    assert gated.returncode == 1 and "75%" in gated.stderr

    unchanged = stack.cli(*command, "--version", "1", "--max-changed", "0", "--max-failed", "0")
    assert unchanged.returncode == 0 and "Nothing changed." in unchanged.stdout
    assert "no longer calls refund_blind" in stack.cli(*command).stdout


def test_no_mcp_tool_is_called(model, user, approver, admin):
    customer = fresh("customer")
    notes, note = call("list_notes", customer=customer), call("add_note", customer=customer, text="Called.")
    ticket = model.script(notes, note, "Done.")
    original = user.start(ticket, "crm-clerk")
    approver.decide(original, user.pending(original)[0], "approve")
    user.reach(original, "succeeded")
    replay(admin, original)
    assert model.tool_results(ticket) == ["[]", "noted"]
    user.finish(check := model.script(notes, "Done."), "crm-clerk")
    assert model.tool_results(check) == ['["Called."]']


def test_a_graphs_own_mcp_tools_are_not_called(model, payments, admin):
    order = fresh("order")
    original = admin.finish(model.script(call("ring", order_id=order), "Done."), "learning_mcp")["run_id"]
    assert replay(admin, original, "failed")["error"]["code"] == "replay_diverged"
    assert payments.paid(order) == [1]


def test_repeats_of_a_call_get_its_results_in_order_across_a_question(admin):
    original = admin.start({}, "ticking")
    admin.decide(original, admin.pending(original)[0], "answer", value="Yes.")
    first, second = admin.reach(original, "succeeded")["output"]["result"]
    assert first != second and replay(admin, original)["output"]["result"] == [first, second]
