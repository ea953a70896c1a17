"""A failover to an asynchronous standby loses the last commits, while the worker and the provider remember them."""

from runstead._local.devstack.standby import Standby
from tests.harness import Hold, Turn, call, fresh, receipt
from tests.recovery.records import event_types


def test_runs_go_on_from_what_a_lagging_standby_has_and_pay_once(private_stack, org, model, payments):
    """One run loses its approval and all that followed. The other loses its refund's result in mid-attempt."""
    with private_stack(fragments=["base"], proxied=True) as stack:
        user, approver = stack.caller(org, "user"), stack.caller(org, "approver")
        standby = Standby(stack)

        def start(order, last_turn):
            ticket = model.script(call("refund_order", order_id=order, amount_cents=90_000), last_turn)
            run_id = user.start(ticket, thread_id=order)
            return run_id, user.pending(run_id)[0]

        ended_order, running_order, last_reply = fresh("order"), fresh("order"), Hold()
        ended_id, lost_approval = start(ended_order, "Done.")
        running_id, kept_approval = start(running_order, Turn("Done.", hold=last_reply))
        payment = payments.hold_reply(running_order)
        assert approver.decide(running_id, kept_approval, "approve").is_success
        payment.wait_reached()
        standby.catch_up()
        standby.fall_behind()

        payment.release()
        last_reply.wait_reached()
        assert approver.decide(ended_id, lost_approval, "approve").is_success
        user.reach(ended_id, "succeeded")
        standby.fail_over()
        last_reply.release()

        assert user.pending(ended_id) == [lost_approval]
        stack.ready()
        assert approver.decide(ended_id, lost_approval, "approve").is_success
        for run_id, order in ((ended_id, ended_order), (running_id, running_order)):
            assert user.reach(run_id, "succeeded", 60)["output"]["text"] == "Done."
            assert event_types(user, run_id).count("run.resumed") == 1
            assert payments.paid(order) == [90_000]
            effects = stack.sql("SELECT status FROM run_api.effects WHERE run_id = $1", run_id)
            assert [effect["status"] for effect in effects] == ["succeeded"]

            user.finish(follow_up := model.script("You are welcome."), thread_id=order)
            roles = [message["role"] for message in model.prompts(follow_up)[-1]]
            assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
            assert model.tool_results(follow_up) == [receipt(order, 90_000)]
