"""Several runs on one thread. The graph replies with all that the user has said so far."""

import pytest

from tests.harness import fresh


def say(caller, text):
    return caller.start(text, "state-chat", thread_id="talk")


def heard(caller, run_id):
    return caller.reach(run_id, "succeeded")["output"]["text"]


def test_turns_run_in_order_and_a_waiting_one_holds_back_the_rest(user):
    waiting, *later = [say(user, text) for text in ("wait", "two", "three")]
    [question] = user.pending(waiting)
    assert [user.run(run_id)["status"] for run_id in later] == ["queued", "queued"]
    user.decide(waiting, question, "answer", value="yes")
    assert [heard(user, run_id) for run_id in (waiting, *later)] == ["wait", "wait two", "wait two three"]


def test_a_thread_goes_on_after_a_cancel(user):
    waiting = say(user, "wait")
    user.pending(waiting)
    user.cancel(waiting)
    assert heard(user, say(user, "two")) == "wait two"


@pytest.mark.parametrize(("text", "code"), [("raise", "agent_error"), ("hoard", "state_not_serializable")])
def test_a_thread_goes_on_after_a_failure(user, text, code):
    assert user.reach(say(user, text), "failed")["error"]["code"] == code
    assert heard(user, say(user, "two")) == f"{text} two"


def test_a_thread_belongs_to_its_creator_its_agent_and_its_org(stack, user):
    heard(user, say(user, "one"))
    colleague, stranger = stack.caller(user.org, "user", subject="bob"), stack.caller(fresh("org"), "user")
    assert colleague.create("hello", "state-chat", thread_id="talk").status_code == 404
    assert user.create({}, "state-memory", thread_id="talk").status_code == 409
    assert heard(stranger, say(stranger, "hello")) == "hello"
    assert heard(user, say(user, "two")) == "one two"
