import json

import pytest

from tests.harness import call, fresh


def test_each_persons_newest_score_counts_and_a_rejection_is_a_label(model, user, approver, auditor):
    run_id = user.start(model.script(call("refund_order", order_id=fresh("order"), amount_cents=90_000), "Sorry."))
    approver.decide(run_id, user.pending(run_id)[0], "reject", comment="Too much.")
    run, path = user.reach(run_id, "succeeded"), f"/runs/{run_id}/feedback"
    for caller, score in (user, 1), (user, 0.5), (auditor, 0):
        assert caller.post(path, {"score": score, "labels": ["太慢"]}).status_code == 201

    given = user.read(path)
    assert [(one["created_by"], one["score"], one["labels"]) for one in given["feedback"]] == [
        ("approver", None, ["rejected"]),
        ("user", 1, ["太慢"]),
        ("user", 0.5, ["太慢"]),
        ("auditor", 0, ["太慢"]),
    ]
    assert (given["score"], given["feedback"][0]["comment"]) == (0.25, "Too much.")
    [scores] = auditor.read("/scores")["scores"]
    assert scores["fingerprint"] == run["manifest_fingerprint"]
    assert (scores["scored_runs"], scores["mean_score"], scores["rejected_runs"]) == (1, 0.25, 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [({}, "score is required"), ({"score": 1.5}, "0 to 1"), ({"score": 1, "labels": ["x"] * 21}, "limit is 20")],
)
def test_bad_feedback_is_refused_with_its_cause(model, user, body, cause):
    reply = user.post(f"/runs/{user.start(model.script('Hello.'))}/feedback", body)
    assert reply.status_code == 400 and cause in reply.json()["detail"]


def test_the_command_line_gives_and_shows_feedback(stack, model, user):
    run_id = user.start(model.script("Hello."))
    options = ("--score", "0", "--label", "rude", "--correction", "Good day.", "--json")
    shown = stack.cli("runs", "feedback", run_id, *options, "--url", user.url, "--token", user.token)
    [given] = json.loads(shown.stdout)["feedback"]
    assert (given["score"], given["labels"], given["correction"]) == (0, ["rude"], "Good day.")
