from dataclasses import dataclass
from typing import Any, TypedDict

from langgraph.graph import StateGraph


class State(TypedDict, total=False):
    calls: list[list[Any]]
    results: list[Any]


@dataclass
class Context:
    tone: str = "plain"


def chain(context=None, **nodes):
    return StateGraph(State, context).add_sequence(list(nodes.items())).set_entry_point(next(iter(nodes))).compile()


async def use_store(state, runtime):
    """Each call is a method's name, a namespace and options. A blocking method blocks the graphs' loop."""
    results = []
    for method, namespace, options in state["calls"]:
        result = getattr(runtime.store, method)(tuple(namespace), **options)
        result = await result if method.startswith("a") else result
        results.append([[item.key, item.score] for item in result] if "search" in method else result and result.value)
    return {"results": results}


def show_user(state, config, runtime):
    user = config["configurable"].get("langgraph_auth_user")
    return {"results": user and [user.identity, user["team"], user.permissions, runtime.server_info.user.team]}


def show_tone(state, runtime):
    return {"results": [runtime.context.tone]}


def made(config, runtime):
    """Its one node is named after the assistant's tone, and after what the graph is made for."""
    purpose = "run" if runtime.execution_runtime else runtime.access_context.replace(".", "_")
    return chain(**{f"{config['configurable'].get('tone')}_{purpose}": lambda state: {}})


librarian = chain(use_store=use_store)
whoami = chain(show_user=show_user)
toned = chain(Context, show_tone=show_tone)
nested = chain(outer=chain(middle=chain(inner=lambda state: {})))
