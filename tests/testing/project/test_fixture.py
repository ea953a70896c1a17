"""`runstead.testing` as a user's project meets it. `../test_plugin.py` runs these."""

from datetime import UTC, datetime, timedelta

import pytest

from runstead.testing import call


@pytest.fixture(autouse=True)
def books(monkeypatch, tmp_path):
    monkeypatch.setenv("BOOKS", str(tmp_path / "books"))


def outcomes(run):
    return [attempt.outcome for attempt in run.trace.attempts]


def test_the_script_answers_for_a_declared_model_that_has_no_key(runstead):
    runstead.script_model(["Both.", call("pay", cents=1), call("pay", cents=-1)], "Done.")

    run = runstead.start("teller", "Pay.")

    assert run.output == {"text": "Done."}
    assert [(effect.args, effect.result) for effect in runstead.effects("pay")] == [({"cents": 1}, "paid 1")]
    assert run.trace.model_calls[0].model == "anthropic:claude-haiku-4-5"
    assert run.record.usage.cost_usd > 0


async def test_own_models_stream_give_structures_and_repeat_themselves_after_a_pause(runstead):
    runstead.script_model("Fine.", {"stars": 4}, {"stars": 5})
    run = runstead.start("reviewer", {})
    assert run.pending[0].value == "Publish?"

    run.answer("yes")

    assert run.output == {"streamed": "Fine.", "stars": [4, 5], "answer": "yes"}


def test_approvals_are_decided_one_by_one(runstead):
    runstead.script_model([call("pay_approved", cents=1), call("pay_approved", cents=2)], "Done.")
    run = runstead.start("teller", "Pay.")
    small, large = sorted(run.pending, key=lambda pending: pending.args["cents"])
    with pytest.raises(AssertionError, match="has 2 pending"):
        run.approve()

    run.reject(large, comment="Too much.")
    run.approve(small)

    assert [effect.args for effect in runstead.effects()] == [{"cents": 1}]
    assert "Too much." in str(run.trace.model_calls[-1].prompt)


@pytest.mark.parametrize(("happened", "payments"), [(True, 1), (False, 2)])
def test_a_lost_reply_is_an_unknown_effect(runstead, happened, payments):
    runstead.script_model(call("pay", cents=1), "Done.")
    runstead.lose_reply("pay")
    run = runstead.start("teller", "Pay.")
    assert [pending.kind for pending in run.pending] == ["unknown_effect"]

    run.resolve(happened=happened)

    assert (run.status, len(runstead.effects())) == ("succeeded", payments)


@pytest.mark.parametrize(
    ("point", "result"),
    [("before_intent", "paid 1"), ("after_intent", "paid 1"), ("after_effect", "found"), ("after_result", "paid 1")],
)
def test_a_killed_worker_is_replaced(runstead, point, result):
    runstead.script_model(call("pay_checked", cents=1), "Done.")
    runstead.kill_worker(point)

    run = runstead.start("teller", "Pay.")

    assert (outcomes(run)[0], run.status, len(runstead.effects())) == ("crashed", "succeeded", 1)
    assert run.trace.tool_calls[-1].result == result


def test_the_script_follows_a_run_into_a_process_of_its_own(runstead):
    runstead.script_model(call("pay", cents=1), "Done.")
    runstead.kill_worker("before_intent")
    runstead.kill_worker("before_intent")

    run = runstead.start("teller", "Pay.")

    assert outcomes(run) == ["crashed", "crashed", "succeeded"]
    assert (run.output, len(runstead.effects())) == ({"text": "Done."}, 1)


def test_the_worker_has_the_tests_variables(runstead, monkeypatch):
    for name in ("north", "south"):
        monkeypatch.setenv("BRANCH", name)
        runstead.script_model(call("branch"), "Done.")
        assert runstead.start("teller", "Where?").trace.tool_calls[0].result == name


def test_time_is_skipped_for_a_start_a_timer_and_a_kept_signal(runstead):
    runstead.signal("bell", "stale")
    runstead.skip_time(timedelta(days=400))
    run = runstead.start("sleeper", {}, start_at=datetime.now(UTC) + timedelta(hours=1))

    runstead.skip_time(timedelta(minutes=119))
    assert [wait.kind for wait in run.waits] == ["timer"]
    runstead.skip_time(60)
    assert [wait.kind for wait in run.waits] == ["signal"]
    runstead.signal("bell", "fresh")

    assert run.output == {"heard": "fresh"}


def test_a_run_is_cancelled(runstead):
    run = runstead.start("sleeper", {})

    run.cancel()

    assert run.status == "cancelled"


def test_wrong_script_is_too_short(runstead):
    runstead.script_model(call("branch"))
    runstead.start("teller", "Where?")


def test_wrong_kill_never_happens(runstead):
    runstead.kill_worker("after_effect", "pay")
