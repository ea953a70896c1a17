"""What graphs that were written for LangGraph's own server expect of theirs."""

import pytest

from tests.harness import Hold, Turn, until


@pytest.mark.parametrize(
    ("context", "greeting"), [(None, "hello"), ({"greeting": "hi", "unknown": 1, "graph_id": "forged"}, "hi")]
)
def test_a_node_knows_its_run_and_gets_its_context_as_the_schema_has_it(user, context, greeting):
    run = user.finish({}, "fid-looking", thread_id="t", context=context)
    assert run["output"]["seen"] == {
        "graph_id": "fid_looking",
        "graph": "fid_looking",
        "assistant_id": "fid-looking",
        "thread_id": "t",
        "run_id": run["run_id"],
        "runs": [run["run_id"]] * 2,
        "context": {"greeting": greeting},
    }


def test_a_child_with_a_saver_of_its_own_takes_each_input(user):
    assert user.finish({}, "fid-own-saver")["output"] == {"seen": 3}


def test_a_module_is_imported_as_a_script_would_be(user):
    assert user.finish({}, "fid-imported")["output"] == {"seen": ["loop", "run"]}


def test_a_task_that_outlives_its_run_may_call_a_model_and_write_to_the_store(user, admin, model):
    hold = Hold()
    run = user.finish({"seen": [model.script(Turn("Hm.", hold=hold)), model.script("Tea.")]}, "fid-reflecting")
    hold.release()
    assert until(lambda: user.finish({"seen": None}, "fid-reflecting")["output"]["note"]) == {"text": "Tea."}
    assert all(call["status"] == "abandoned" for call in admin.trace(run["run_id"])["model_calls"])


def test_custom_events_deltas_and_steps_come_in_order_and_say_where_they_are_from(user, model):
    events = user.events(user.start(model.script("Hi"), "fid-reporting"))
    shown = [one for one in events if one.type in ("step.started", "custom.event", "model.delta")]
    assert [(one.type, one.data["namespace"], one.data["node"], one.data.get("value")) for one in shown] == [
        ("step.started", "", "part", None),
        ("step.started", "part", "report", None),
        ("custom.event", "part", "report", {"done": 0.5, "raw": "/w=="}),
        ("custom.event", "part", "report", ["a"]),
        ("model.delta", "part", "report", None),
        ("step.started", "", "listen", None),
        ("step.started", "listen", "write_own", None),
        ("custom.event", "", "listen", {"heard": ["for the caller alone"]}),
    ]
    assert [one.data["name"] for one in shown if one.type == "custom.event"] == ["", "found", ""]


def custom_events(user, count):
    events = user.events(user.start({"seen": count}, "fid-shouting"))
    assert events[-1].data["error"]["message"] == "ValueError: hoarse"
    return [event.data for event in events if event.type == "custom.event"]


def test_a_large_custom_event_is_cut_and_a_failure_loses_none(user):
    whole, cut = (event["value"] for event in custom_events(user, 1))
    assert whole == "x" * 200_000 and cut.startswith("yyy") and "[truncated" in cut[-50:]


def test_a_flood_of_custom_events_ends_with_a_notice(user):
    *kept, notice = custom_events(user, 200)
    assert (len(kept), notice["name"]) == (16 * 2**20 // 200_000, "runstead.limit_reached")
