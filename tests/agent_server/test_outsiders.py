"""Every route of the protocol, from another org and with generated requests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from runstead.gateway.langgraph import OPERATIONS
from tests.agent_server.sdk import GO
from tests.harness import Caller, fresh


@pytest.fixture
def ids(connect, admin):
    """Of an org's paused run, and all else that it can have."""
    client = connect(admin)
    thread = client.threads.create(metadata={"secret": "quince"})["thread_id"]
    run = client.runs.create(thread, "lg_asking", input={"notes": ["quince"]})
    client.runs.join(thread, run["run_id"])
    client.store.put_item(["notes"], "key", {"secret": "quince"})
    return {
        "thread_id": thread,
        "run_id": run["run_id"],
        "checkpoint_id": client.threads.get_state(thread)["checkpoint_id"],
        "assistant_id": client.assistants.create("lg_three", name="quince")["assistant_id"],
        "cron_id": client.crons.create("lg_three", schedule="@yearly", input=GO, metadata={"secret": "quince"})[
            "cron_id"
        ],
        "namespace": "inner",
    }


def test_another_org_learns_nothing_and_changes_nothing(stack, connect, admin, ids):
    outsider, before = stack.caller(fresh("org"), "admin", "approver", subject="admin"), connect(admin).threads.search()
    body = {"assistant_id": "lg_asking", "command": {"resume": 1}, "schedule": "@yearly", "version": 1}
    body |= {"thread_ids": [ids["thread_id"]], "namespace_prefix": [], "status": None}
    # The commands protocol starts a thread that is not there, and its stream then waits.
    for one in (one for one in OPERATIONS if not one.is_public and not one.path.endswith(("/commands", "/events"))):
        path, sent = f"/langgraph{one.path}".format(**ids), None if one.method in ("GET", "DELETE") else body
        assert Caller(admin.url, None).request(one.method, path, json=sent).status_code == 401, one.path
        reply = outsider.request(
            one.method, path, json=sent, params={"namespace": "notes", "key": "key"} if "store" in path else None
        )
        assert "quince" not in reply.text, one.path
        assert reply.status_code == 404 or "{" not in one.path, (one.path, reply.text)
    assert connect(admin).threads.search() == before and connect(admin).crons.count() == 1


def test_generated_requests_cause_no_error(admin, ids, tmp_path):
    (tmp_path / "schemathesis.toml").write_text("[parameters]\n" + "".join(f'{k} = "{v}"\n' for k, v in ids.items()))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{admin.url}/langgraph/openapi.json"),
        *("--url", admin.url, "--header", f"x-api-key: {admin.token}", "--checks", "not_a_server_error"),
        *(
            "--exclude-path-regex",
            r"\{thread_id\}/stream|^/langgraph/(assistants|store)",
        ),  # endless, or fuzzed elsewhere
        *("--phases", "fuzzing", "--max-examples", os.environ.get("FUZZ_EXAMPLES", "5"), "--seed", "1"),
        *("--generation-database", "none", "--suppress-health-check", "all", "--no-color"),
    ]
    done = subprocess.run(command, cwd=tmp_path, env={"NO_PROXY": "*"}, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
