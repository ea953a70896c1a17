"""Tools that block or kill their worker, and the fault points, which are armed only where FAULTS names a folder."""

import ctypes
import os
import signal
import threading
from pathlib import Path

from base import pay
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from runstead.internal.refusals import Code, Refusal
from runstead.sdk import effect
from runstead.worker import fault_points


def misbehave_as_told(point, org_id):
    """A file named `<org>.<point>` holds the name of a signal, which is sent once; or `lose`, for every other reply;
    or `raise`, for one error in the worker's own code.
    """
    order = Path(os.environ["FAULTS"], f"{org_id}.{point}")
    try:
        what = order.read_text()
    except FileNotFoundError:
        return
    if what.startswith("SIG"):
        order.rename(order.with_suffix(".pid")).write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.Signals[what])
    elif what == "raise":
        order.unlink()
        raise RuntimeError("a bug")
    else:
        order.write_text("deliver" if what == "lose" else "lose")
        if what == "lose":
            raise Refusal(Code.UNAVAILABLE, "the reply was lost")


if "FAULTS" in os.environ:
    fault_points.arm(misbehave_as_told)


@effect(timeout_seconds=5)  # a run that is past its own limit still waits this long for the outcome
async def refund_blocking_the_loop(order_id: str, amount_cents: int) -> str:
    """Refund with a blocking call, in the middle of the event loop."""
    return pay(order_id, amount_cents)


@tool
def kill_worker() -> str:
    """End the process as running out of memory would."""
    os.kill(os.getpid(), signal.SIGKILL)


@tool
def hold_gil() -> str:
    """Stop every thread of the process, as a runaway regular expression would."""
    ctypes.PyDLL(None).sleep(30)


def hang(_):
    threading.Event().wait(120)


hanging = (
    StateGraph(dict)
    .add_node(hang)
    .add_conditional_edges(START, lambda state: [Send("hang", {})] * state["nodes"])
    .compile()
)
