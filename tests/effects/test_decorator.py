import pytest
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command

from runstead.sdk import current_call, effect


def refund(order_id: str, amount_cents: int = 1) -> str:
    """Refund an order."""
    raise AssertionError("the function was called")


@pytest.mark.parametrize("guarded", [effect(refund), effect(idempotent=True)(refund), effect()(tool(refund))])
async def test_an_effect_looks_like_an_ordinary_tool_but_refuses_to_run_outside_a_run(guarded):
    assert convert_to_openai_tool(guarded) == convert_to_openai_tool(tool(refund))
    with pytest.raises(RuntimeError, match="refund is an effect and was not called"):
        guarded.invoke({"order_id": "1"})
    with pytest.raises(RuntimeError, match="refund is an effect and was not called"):
        await guarded.ainvoke({"order_id": "1"})


def test_current_call_says_where_it_works():
    with pytest.raises(RuntimeError, match="only inside an @effect"):
        current_call()


@pytest.mark.parametrize("options", [{"key": "order_id"}, {"approval": "yes"}, {"timeout_seconds": 0}])
def test_a_wrong_option_is_named_at_import(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        effect(**options)


def test_a_command_cannot_be_an_effects_result():
    def hand_over() -> Command:
        """Go to another agent."""

    with pytest.raises(TypeError, match="not a Command"):
        effect(hand_over)
