"""Code that goes wrong, and code that logs."""

import logging
import os

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph


def read_invoice(state):
    logging.getLogger("billing").warning("reading", extra={"invoice": state["invoice"], "run_id": "their own"})
    error = None
    for _ in range(state.get("causes", 0)):
        error, error_before = OSError("x" * 100_000), error
        error.__cause__ = error_before
    raise LookupError(f"no invoice {state['invoice']} under {os.environ['OPENAI_API_KEY']}") from error


invoices = StateGraph(dict).add_node(read_invoice).add_edge(START, "read_invoice").compile()


@tool
def split_bill(people: int) -> float:
    """Share a bill of 100."""
    return 100 / people
