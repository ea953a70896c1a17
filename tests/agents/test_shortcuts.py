"""The worker's shortcuts through LangChain change nothing that a graph or its handlers can see."""

import weakref

from langchain_core.utils._signature import _signature_parameters

from runstead.worker.shortcuts import are_checked
from runstead.worker.shortcuts.introspection import remembering


def test_they_were_checked_against_the_pinned_libraries():
    assert are_checked(), "read the new release's source where the shortcuts replace it, and then name it"


def test_a_signature_is_read_once_for_a_function_and_once_for_its_methods():
    class Tool:
        def run(self, order_id): ...

    asked = []
    read = remembering(lambda subject: asked.append(subject) or list(_signature_parameters(subject)))
    answers = [read(subject) for subject in (Tool().run, Tool.run, Tool().run, Tool.run)]
    assert (answers, len(asked)) == ([["order_id"], ["self", "order_id"]] * 2, 2)


def test_a_tool_that_a_factory_made_for_one_run_is_not_kept():
    def tool(order_id): ...

    read, alive = remembering(_signature_parameters), weakref.ref(tool)
    read(tool)
    del tool
    assert alive() is None


def test_a_finished_runs_state_is_freed_without_the_garbage_collector(user):
    assert user.finish({}, "finishing-a-graph")["output"] == {"freed": True}


def test_a_graphs_own_handlers_hear_every_event_beside_the_recorder(user, admin):
    run = user.finish({}, "own-handler")
    assert run["output"]["heard"] == ["model started with billing", "model ended", "chain ended"]
    assert [call["status"] for call in admin.trace(run["run_id"])["model_calls"]] == ["succeeded"]
