"""Reading what a run left behind."""

from tests.harness import until

FINAL_EVENTS = ("run.succeeded", "run.failed", "run.cancelled")


def event_types(user, run_id):
    """Also checks that there is no gap, and one final event."""
    events = user.events(run_id)
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert [event.type for event in events if event.type in FINAL_EVENTS] == [events[-1].type]
    return [event.type for event in events]


def audited(admin, run_id):
    return [entry["action"] for entry in until(lambda: admin.read("/audit", run_id=run_id)["entries"])]
