"""Two graphs that repeat what they are told. One keeps the whole conversation, and the other only the last turn."""

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph


async def _reply(state: MessagesState) -> MessagesState:
    return {"messages": [AIMessage(f"You said: {state['messages'][-1].text}")]}


async def _forget(state: MessagesState) -> dict[str, list[RemoveMessage]]:
    return {"messages": [RemoveMessage(message.id or "") for message in state["messages"][:-2]]}


remembering = StateGraph(MessagesState).add_sequence([_reply]).add_edge(START, "_reply").compile()
forgetful = StateGraph(MessagesState).add_sequence([_reply, _forget]).add_edge(START, "_reply").compile()
