"""Each form of graph, through a real stack."""

import pytest

from tests.harness import call, fresh


@pytest.mark.parametrize(
    ("agent", "word"),
    [
        ("own-builder", "builder"),
        ("own-entrypoint", "entrypoint"),
        ("own-factory", "factory"),
        ("own-async-factory", "hello"),
        ("own-managed", "hello"),
        ("own-async-managed", "hello"),
    ],
)
def test_each_form_of_graph_runs(user, agent, word):
    run = user.finish({"name": "Ada"}, agent, context={"word": "hello"})
    assert run["output"] == {"name": "Ada", "text": f"{word} Ada"}
    assert run["manifest"]["agent"]["backend_id"] == agent


def test_a_factory_is_called_for_each_run(user):
    runs = [user.finish({"name": "Ada"}, "own-async-managed", context={"word": word}) for word in ("hi", "bye")]
    assert [run["output"]["text"] for run in runs] == ["hi Ada", "bye Ada"]


def test_an_older_graph_finds_the_context_in_its_config_but_is_not_steered_by_it(user):
    context = {"word": "hello", "fixed": "theirs", "langgraph_user": "root", "checkpoint_id": "x", "thread_id": "y"}
    assert user.finish({"name": "Ada"}, "own-configured", context=context)["output"]["text"] == "hello ours unset"


def test_a_compiled_agent_gets_approvals_a_trace_and_a_manifest(user, approver, auditor, model, payments):
    order = fresh("order")
    run_id = user.start(
        model.script(call("refund_order", order_id=order, amount_cents=20_000), "Paid."), "own-compiled"
    )
    [pending] = user.pending(run_id)
    approver.decide(run_id, pending, "approve")
    run = user.reach(run_id, "succeeded")
    assert run["output"]["text"] == "Paid." and payments.paid(order) == [20_000]
    assert [tool["name"] for tool in run["manifest"]["resources"]["tools"]] == ["lookup_order", "refund_order"]
    assert len(auditor.trace(run_id)["model_calls"]) == 2


def test_tool_calls_in_subgraphs_reached_by_send_are_recorded(user, auditor):
    run = user.finish({"orders": ["a", "b"]}, "own-fan-out")
    assert run["output"]["findings"] == ["a was delivered damaged", "b was delivered damaged"]
    assert sorted(one["args"]["order_id"] for one in auditor.trace(run["run_id"])["tool_calls"]) == ["a", "b"]


@pytest.mark.parametrize(("agent", "cause"), [("own-raising", "by zero"), ("own-raising-factory", "no graph today")])
def test_a_graph_that_raises_fails_only_its_own_run(stack, user, agent, cause):
    workers = stack.pids("worker")
    failing, neighbour = user.start({"name": "Ada"}, agent), user.start({"name": "Ada"}, "own-builder")
    failed = user.reach(failing, "failed")
    assert failed["error"]["code"] == "agent_error" and cause in failed["error"]["message"]
    assert failed["attempt"] == 1 and failed["manifest"]
    assert user.reach(neighbour, "succeeded")["attempt"] == 1 and stack.pids("worker") == workers


def test_a_graph_may_fan_out_as_widely_as_under_langgraph(user):
    assert sorted(user.finish({}, "wide")["output"]["done"]) == list(range(150))


def test_a_graphs_own_recursion_limit_holds(admin):
    run = admin.reach(admin.start({}, "endless"), "failed")
    assert run["error"]["code"] == "max_steps_exceeded" and len(admin.trace(run["run_id"])["steps"]) == 5


def test_an_entrypoint_that_returns_messages_takes_a_second_turn(user):
    assert [user.finish({}, "chat", thread_id="t")["output"]["text"] for _ in range(2)] == ["Hello."] * 2
