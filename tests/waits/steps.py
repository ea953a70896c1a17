"""Starting and steering the graphs of tests/project/waits.py."""

from tests.harness import fresh, until

SHAPES = ("node", "async", "tool", "tasks", "loop", "unsaved", "subgraphs")


def program(*branches, shape="node"):
    return {"branches": [{"shape": shape, "steps": steps} for steps in branches]}


def start(user, *branches, shape="node", agent="waits-program", **fields):
    return user.start(program(*branches, shape=shape), agent, **fields)


def got(user, run_id):
    """What each branch's steps returned, once the run has succeeded."""
    results = user.reach(run_id, "succeeded", 60)["output"]["got"]
    return [results[str(number)] for number in range(len(results))]


def waits_for(user, run_id, *names):
    """The run, once it waits for just these signals. None stands for a timer."""

    def is_waiting():
        run = user.run(run_id)
        assert not run["finished_at"], run
        waits = sorted(str(one["name"]) for one in run["waits"])
        return run if run["status"] != "running" and waits == sorted(map(str, names)) else None

    return until(is_waiting)


def post_signal(sender, name, value=None, key=None, **fields):
    return sender.post(
        "/signals", {"name": name, "value": value, **fields}, headers={"Idempotency-Key": key or fresh("key")}
    )


def signal(sender, name, value=None, **fields):
    response = post_signal(sender, name, value, **fields)
    assert response.status_code == 201, response.text
    return response.json()


def make_due(stack, run_id):
    """Skip the time until the run's deadlines."""
    statement = (
        "UPDATE run_api.decisions SET expires_at = now() WHERE run_id = $1 AND closed_at IS NULL AND expires_at > now()"
    )
    stack.sql(statement, run_id)


def audited(auditor, action, count=1):
    """The entries of that action, oldest first, once there are that many."""
    return until(lambda: len(found := auditor.read("/audit", action=action)["entries"]) == count and found[::-1])
