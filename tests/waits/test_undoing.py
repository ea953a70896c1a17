"""`@effect(undoes=...)`."""

import random

import pytest

from runstead.sdk import effect
from tests.harness import fresh
from tests.waits.steps import SHAPES, got, start


@pytest.mark.parametrize("seed", range(4))
def test_an_effect_and_its_undo_take_turns_however_often_their_nodes_run_again(user, payments, order, seed):
    """The model: a call pays unless it is a repeat of the last one that did."""
    dice, expected, runs = random.Random(seed), [], []
    for _ in range(3):
        steps = []
        for name in dice.choices(["refund", "take_back"], k=4):
            steps += [[name, order, 5], dice.choice([["sleep", 0], ["sleep", 0.01], ["fail", fresh("once")]])]
            if expected[-1:] != [cents := 5 if name == "refund" else -5]:
                expected.append(cents)
        runs.append(steps)
    for steps in runs:
        got(user, start(user, steps, shape=dice.choice(SHAPES)))
    assert payments.paid(order) == expected


def test_an_undo_that_is_refused_frees_nothing(user, payments, order):
    got(user, start(user, [["refund", order, 5]]))
    payments.fail(order, 402)
    [results] = got(
        user,
        start(user, [["take_back", order, 5], ["refund", order, 5], ["take_back", order, 5], ["refund", order, 7]]),
    )
    assert (results[0], payments.paid(order)) == ("rejected: declined", [5, -5, 7])


@pytest.mark.parametrize(("decision", "paid"), [("happened", [5, -5, 5]), ("not_happened", [5])])
def test_a_call_waits_until_it_is_known_whether_its_key_was_freed(
    stack, user, approver, payments, order, decision, paid
):
    got(user, start(user, [["refund", order, 5]]))
    payments.fail(order, 500, paid=decision == "happened")
    undoing = start(user, [["take_back", order, 5]])
    user.pending(undoing)
    user.cancel(undoing)
    again = start(user, [["refund", order, 5]])
    [pending] = user.pending(again)
    assert (pending["kind"], pending["tool"]) == ("unknown_effect", "take_back")
    approver.decide(again, pending, decision).raise_for_status()
    got(user, again)
    assert payments.paid(order) == paid


def test_both_effects_need_a_key():
    def reserve(order_id: str):
        """Reserve."""

    with pytest.raises(TypeError, match="another @effect that has a key"):
        effect(key=str, undoes=effect(reserve))
    with pytest.raises(TypeError, match="needs a key"):
        effect(undoes=effect(key=str)(reserve))
