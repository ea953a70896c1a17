import httpx
import pytest

GO = {"notes": ["go"]}


def refusal_of(call, *arguments, **options):
    """The status and the detail with which the server refuses a call."""
    with pytest.raises(httpx.HTTPStatusError) as raised:
        call(*arguments, **options)
    return raised.value.response.status_code, raised.value.response.json()["detail"]


def say(text):
    return {"messages": [{"type": "human", "content": text}]}


def data_of(parts, event):
    return [part.data for part in parts if part.event == event]


def stall(client, thread, agent="lg_stalling", **given):
    """Start a run, and return its id once it hangs in its node `stall`."""
    run = client.runs.create(thread, agent, input={"stalls": True, **given}, stream_mode="custom")
    parts = client.runs.join_stream(thread, run["run_id"], last_event_id="-1")
    assert any(part.data == "stalling" for part in parts)
    parts.close()
    return run["run_id"]
