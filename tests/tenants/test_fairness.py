import functools

from tests.harness import Hold, Turn, fresh, together, until

SLOTS, BACKLOG = 8, 200


def test_another_orgs_run_does_not_wait_for_a_backlog(private_stack, model):
    """Counted in runs, not seconds: each of the busy org's runs ends only when the test lets it."""
    with private_stack(fragments=["base"], env={"worker": {"RUNSTEAD_WORKER_CONCURRENCY": str(SLOTS)}}) as stack:
        busy, quiet = stack.caller(fresh("busy"), "user"), stack.caller(fresh("quiet"), "user")
        holds = [Hold() for _ in range(BACKLOG)]
        tickets = [model.script(Turn(text="Done.", hold=hold)) for hold in holds]
        for first in range(0, BACKLOG, 20):
            together(*[functools.partial(busy.start, ticket) for ticket in tickets[first : first + 20]])

        def held():
            return [hold for hold in holds if hold.reached.is_set() and not hold.released.is_set()]

        until(lambda: len(held()) == SLOTS)
        hello = model.script("Hello.")
        quiet.start(hello)
        until(lambda: stack.sql("SELECT FROM run_api.run_queue WHERE org_id = $1 AND offer_id IS NOT NULL", quiet.org))
        ended = 0
        while not model.requests(hello):
            held()[0].release()
            ended += 1
            until(lambda: len(held()) == SLOTS)
        assert ended <= 2 * SLOTS
        for hold in holds:
            hold.release()
