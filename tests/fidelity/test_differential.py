"""Generated graphs play several turns on Runstead and on LangGraph with `InMemorySaver`, and must not differ.

`FIDELITY_SEEDS=200 pytest tests/fidelity/test_differential.py` tries more of them.
"""

import os

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.harness import until
from tests.project.lookalikes import TURNS, make

SEEDS = range(int(os.environ.get("FIDELITY_SEEDS", "12")))


def answer_to(question):
    answers = [None, False, "yes", {"edit": [1.5]}]
    return answers[sum(map(ord, str(question))) % len(answers)]


async def on_langgraph(seed):
    """For each turn: the questions of each pause, then the output or the error's class."""
    config = {"configurable": {"thread_id": "t", "seed": seed}}
    graph = make(config).compile(InMemorySaver())
    for turn in range(TURNS):
        given = {"turn": turn}
        try:
            while "__interrupt__" in (output := await graph.ainvoke(given, config, durability="sync")):
                questions = {one.id: one.value for one in output["__interrupt__"]}
                yield sorted(questions.values(), key=str)
                given = Command(resume={key: answer_to(question) for key, question in questions.items()})
            yield output
        except Exception as error:  # noqa: BLE001 - Runstead must fail with the same
            yield type(error).__name__


def on_runstead(user, seed):
    def at_rest():
        run = user.run(run_id)
        return run["status"] not in ("queued", "running") and run

    for turn in range(TURNS):
        run_id = user.start({"turn": turn}, "fid-lookalike", thread_id="t", context={"seed": seed})
        while (run := until(at_rest, 60))["pending"]:
            yield sorted((pending["value"] for pending in run["pending"]), key=str)
            for pending in run["pending"]:
                user.decide(run_id, pending, "answer", value=answer_to(pending["value"])).raise_for_status()
        yield run["error"]["message"].partition(":")[0] if run["error"] else run["output"]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_generated_graph_does_what_it_does_on_langgraph(user, seed):
    assert list(on_runstead(user, seed)) == [one async for one in on_langgraph(seed)]


async def test_the_seeds_have_pauses_successes_and_both_kinds_of_failure():
    seen = {one if isinstance(one, str) else type(one) for seed in SEEDS async for one in on_langgraph(seed)}
    assert seen == {list, dict, "ValueError", "InvalidUpdateError"}
