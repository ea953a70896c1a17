"""The refund on a real model, served by llama.cpp. Opt-in: docs/models.md has the steps."""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.harness import until

WEIGHTS = os.environ.get("RUNSTEAD_TEST_GGUF")
pytestmark = pytest.mark.skipif(not WEIGHTS, reason="RUNSTEAD_TEST_GGUF does not name a model")

TOOLS = '''
from base import refund_order
from langchain_core.tools import tool

@tool
def lookup_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "amount_cents": 1250}
'''


@pytest.fixture
def llama(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    template = Path(__file__).with_name("smollm_tools.jinja")
    command = ["llama-server", "--model", WEIGHTS, "--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    command += ["--ctx-size", "2048", "--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    command += ["--jinja", "--chat-template-file", template]

    def ready():
        assert server.poll() is None, (tmp_path / "llama.log").read_text()
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with (tmp_path / "llama.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            until(ready, 60)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_real_model_looks_up_the_order_and_refunds_it(llama, private_stack, payments, org):
    params = {"temperature": 0, "max_tokens": 100}
    project = {
        "models": {"default": {"model": "openai:smollm2", "base_url": llama, "params": params}},
        "tools": ["./shop.py"],
        "agents": {"support": {"tools": ["lookup_order", "refund_order"], "limits": {"max_execution_steps": 9}}},
    }
    with private_stack(fragments=[], extra=project, files={"shop.py": TOOLS}) as stack:
        admin = stack.caller(org, "admin")
        run_id = admin.start("Please refund order A-1001.")
        reply = admin.reach(run_id, "succeeded", 180)["output"]["text"]
        trace, events = admin.trace(run_id), admin.events(run_id)
    counts = [(one["prompt_tokens"], one["completion_tokens"], one["latency_ms"]) for one in trace["model_calls"]]
    print(f"reply: {reply!r}; prompt tokens, completion tokens and ms: {counts}")
    assert [one["name"] for one in trace["tool_calls"]] == ["lookup_order", "refund_order"]
    assert payments.paid("A-1001") == [1250]
    assert all(prompt and completion for prompt, completion, _ in counts)
    assert reply and "".join(event.data["text"] for event in events if event.type == "model.delta").endswith(reply)
