"""docs/langgraph.md, followed to the letter. The scripted model stands in for OpenAI."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from runstead._local.standins.model import Reply, ScriptedModel
from tests.harness import RUNSTEAD, call, receipt, until

GUIDE = (Path(__file__).parents[2] / "docs" / "langgraph.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def clerk(messages):
    if messages[-1]["role"] == "tool":
        return Reply(messages[-1]["content"])
    amount, order = re.search(r"(\d+) cents of order (\S+)", messages[-1]["content"]).groups()
    return Reply(calls=[call("refund_order", order_id=order, amount_cents=int(amount))])


@pytest.fixture
def project(tmp_path, payments):
    with ScriptedModel(clerk) as model:
        (tmp_path / "agent.py").write_text(blocks("python")[0])
        (tmp_path / "langgraph.json").write_text(blocks("json")[0])
        (tmp_path / ".env").write_text(f"OPENAI_API_KEY=none\nPAYMENTS_URL={payments.url}\n")
        yield tmp_path, {**os.environ, "OPENAI_BASE_URL": model.base_url}


def test_the_guide_leads_from_an_unchanged_graph_to_a_safe_refund(project, payments):
    folder, env = project
    start, unchanged, large, approve, get, trace, again = "".join(blocks("sh")).splitlines()
    info = folder / ".runstead" / "dev.json"

    def enter(command, exit_code=0, run_id=""):
        arguments = shlex.split(command.replace("RUN_ID", run_id))[1:]
        done = subprocess.run([*RUNSTEAD, *arguments], cwd=folder, capture_output=True, text=True, timeout=90)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout

    dev = subprocess.Popen([*RUNSTEAD, *shlex.split(start)[1:], "--port", "0"], cwd=folder, env=env)
    try:
        until(lambda: info.exists() or dev.poll() is not None, 120)
        assert receipt("A-1001", 3990) in enter(unchanged)

        before, effect = blocks("python")[:2]
        (folder / "agent.py").write_text(re.sub(r"@tool\n.*?\n\n", effect + "\n", before, flags=re.DOTALL))
        # Of a restart only the worker's matters here, and `dev` starts it again.
        [worker] = json.loads(info.read_text())["pids"]["worker"]
        os.kill(worker, signal.SIGKILL)

        run_id = re.search(r"runs approve\|reject (\S+)", enter(large, exit_code=5))[1]
        assert payments.paid("A-1002") == []
        enter(approve, run_id=run_id)
        assert receipt("A-1002", 25_000) in enter(get, run_id=run_id)
        assert "approve" in enter(trace, run_id=run_id)
        assert receipt("A-1002", 25_000) in enter(again)
        assert payments.paid("A-1001") == [3990] and len(payments.requests("A-1002")) == 1
    finally:
        dev.terminate()
        dev.wait(60)
