"""No run that fails or is cancelled ruins its thread. The model refuses a history in which a call has no result."""

import pytest

from tests.harness import call

LOOPS = ["fid-merged", "fid-appended", "fid-delta"]


def turn(agent, text):
    messages = [{"role": "user", "content": text}]
    return {"history": messages} if agent in LOOPS else {"seen": messages} if agent == "fid-consulting" else text


def goes_on(user, model, agent):
    """Two more turns succeed. Returns what tools had told the model by then."""
    for ticket in (model.script("Hello."), model.script("Again.")):
        user.finish(turn(agent, ticket), agent, thread_id="t")
    return model.tool_results(ticket)


@pytest.mark.parametrize("agent", [*LOOPS, "fid-nested", "fid-remembering", "fid-consulting"])
def test_after_a_cancel_among_tools_the_model_learns_what_was_done(user, model, agent):
    run_id = user.start(turn(agent, model.script([call("send_mail"), call("ask_customer")])), agent, thread_id="t")
    user.pending(run_id)
    user.cancel(run_id)
    asked, mailed = sorted(goes_on(user, model, agent))
    assert "was interrupted during this call" in asked and mailed == "the mail was sent"


@pytest.mark.parametrize("agent", LOOPS)
def test_after_two_tools_wrote_one_key(user, model, agent):
    ticket = model.script([call("choose", item="tea"), call("choose", item="coffee")])
    user.reach(user.start(turn(agent, ticket), agent, thread_id="t"), "failed")
    assert len(goes_on(user, model, agent)) == 2


@pytest.mark.parametrize(
    ("agent", "role"), [("fid-merged", "user"), ("fid-delta", "user"), *((agent, "customer") for agent in LOOPS)]
)
def test_after_a_malformed_message_or_the_removal_of_a_missing_one(user, model, agent, role):
    message = {"role": role, "content": "forget" if role == "user" else "Hi"}
    first, last = model.script("One."), model.script("Two.")
    user.finish(turn(agent, first), agent, thread_id="t")
    user.reach(user.start({"history": [message]}, agent, thread_id="t"), "failed")
    user.finish(turn(agent, last), agent, thread_id="t")
    assert [message["content"] for message in model.prompts(last)[0][:2]] == [first, "One."]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "content": "stray", "tool_call_id": "c"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "name": "send_mail", "args": {}}]},
    ],
    ids=["a result without a call", "a call without a result"],
)
def test_after_an_input_that_the_provider_refuses(user, model, message):
    history = [message, {"role": "user", "content": model.script("Never.")}]
    user.reach(user.start({"history": history}, "fid-merged", thread_id="t"), "failed")
    assert "stray" not in goes_on(user, model, "fid-merged")


@pytest.mark.parametrize(("given", "kept"), [({"quantity": "two"}, []), ({"write": "two"}, [3])])
def test_a_value_that_the_schema_refuses_is_taken_back_with_all_that_followed(user, given, kept):
    user.finish({"quantity": 3}, "fid-ordering", thread_id="t")
    user.reach(user.start(given, "fid-ordering", thread_id="t"), "failed")
    output = user.finish({"write": None}, "fid-ordering", thread_id="t")["output"]
    assert output["log"] == [3, "passed", *kept, 3, "passed"]
