"""Sessions with real MCP servers, through their deaths."""

import asyncio
import json
import os
import subprocess
import sys

import httpx
import psutil
import pytest
from langchain_core.tools import ToolException

from runstead.sdk import EffectRejected
from runstead.worker.mcp import client
from runstead.worker.mcp.session import SessionLost
from runstead.worker.runtime.outcomes import Failed, Released
from tests.harness import until
from tests.harness.outcomes import stops_as
from tests.harness.project import FRAGMENTS

CRM = str(FRAGMENTS / "agents_crm.py")
READ_ONLY = ["find_customer", "describe_process"]


class HttpServer:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.process = None

    def start(self, **env):
        self.process = subprocess.Popen([sys.executable, "-P", CRM, str(self.port)], env={**os.environ, **env})
        until(lambda: any(one.status == "LISTEN" for one in psutil.Process(self.process.pid).net_connections()))

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def http(reserve_port):
    server = HttpServer(reserve_port())
    yield server
    server.kill()


@pytest.fixture
def connect(load):
    def connect(**server):
        os.environ.update(OPENAI_API_KEY="sk-unused", CRM_TOKEN="crm-secret", RUNSTEAD_WORKER_TOKEN="worker-secret")
        project = {
            "models": {"default": {"model": "openai:unused", "base_url": "http://models.invalid"}},
            "mcp_servers": {"crm": {"read_only": READ_ONLY, **server}},
            "agents": {"agent": {"mcps": ["crm"]}, "plain": {}},
        }
        return load({"runstead.yaml": project})

    return connect


async def tools_of(loaded):
    async with (await loaded.assemble()).agent.open_graph({}, None, None) as graph:
        return graph.nodes["tools"].bound.tools_by_name


async def process_of(tools):
    return json.loads(await tools["describe_process"].ainvoke({}))


async def test_a_stdio_server_is_started_once_without_secrets_and_again_when_it_dies(connect):
    loaded = connect(command="python", args=[CRM], env={"TOKEN": "${CRM_TOKEN}"})
    tools, _ = await asyncio.gather(tools_of(loaded), tools_of(loaded))
    first = await process_of(tools)
    assert first["env"]["TOKEN"] == "crm-secret"
    assert not {"RUNSTEAD_WORKER_TOKEN", "OPENAI_API_KEY", "CRM_TOKEN"} & set(first["env"])
    assert [child.pid for child in psutil.Process().children() if CRM in child.cmdline()] == [first["pid"]]
    assert await tools["find_customer"].ainvoke({"name": "Ada", "config": "gold"}) == "Ada is a gold customer"
    with pytest.raises(ToolException, match="no such customer"):
        await tools["find_customer"].ainvoke({"name": "nobody"})

    with pytest.raises(SessionLost):
        await tools["crm_crash"].coroutine()
    second = await process_of(tools)
    assert second["pid"] != first["pid"]

    await loaded.assembler.aclose()
    assert not psutil.pid_exists(second["pid"])


async def test_an_http_server_may_restart_die_in_a_call_and_stay_dead(connect, http):
    http.start()
    loaded = connect(url=http.url, headers={"Authorization": "Bearer ${CRM_TOKEN}"})
    tools, old = await tools_of(loaded), await loaded.manifest()
    first, again = await process_of(tools), await process_of(tools)
    assert first["headers"]["authorization"] == "Bearer crm-secret"
    assert first["headers"]["mcp-session-id"] == again["headers"]["mcp-session-id"]
    assert "crm-secret" not in json.dumps(old) and "127.0.0.1" not in json.dumps(old)

    http.kill()
    http.start(CRM_EDITION="new")
    assert await tools["add_note"].coroutine(customer="Ada", text="called") == "noted"
    [before], [after] = old["resources"]["mcps"], (await loaded.manifest())["resources"]["mcps"]
    assert set(after["tools"]) - set(before["tools"]) == {"merge_customers"}
    assert after["schema_digest"] != before["schema_digest"]

    async with asyncio.timeout(20):
        with pytest.raises(SessionLost):
            await tools["crm_crash"].coroutine()
    with pytest.raises(EffectRejected, match="'crm' is unavailable"):
        await tools["add_note"].coroutine(customer="Ada", text="never sent")


@pytest.mark.parametrize("failure", ["429", "502", "404", "cut"])
async def test_one_failed_request_harms_no_call_in_flight(connect, http, failure):
    http.start(CRM_EDITION="unreliable")
    tools = await tools_of(connect(url=http.url))
    in_flight = asyncio.create_task(tools["wait"].coroutine())
    async with asyncio.timeout(20), httpx.AsyncClient(trust_env=False) as control:
        (await control.get(http.url.replace("/mcp", f"/fail/{failure}"))).raise_for_status()
        assert await tools["release"].coroutine() == "done"  # its ping fails, and is sent again
        assert await in_flight == "released"


async def test_a_dead_server_delays_its_runs_and_then_fails_them(connect, http, monkeypatch):
    loaded = connect(url=http.url + "?key=url-secret")
    with stops_as(Released):
        await loaded.assemble()
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0)
    with stops_as(Failed, match="'crm' is unavailable") as failed:
        await loaded.assemble()
    assert failed.value.code == "mcp_unavailable" and "url-secret" not in failed.value.message


async def test_a_silent_server_holds_up_no_other_agent(connect):
    loaded = connect(command="python", args=["-c", "import sys; sys.stdin.read()"], timeout_seconds=1)
    await loaded.assemble("plain")
    stuck = asyncio.create_task(loaded.assemble())
    await asyncio.sleep(0)
    assert (await loaded.assemble("plain")).agent.is_declared and not stuck.done()
    with stops_as(Released):
        await stuck


async def test_an_unset_variable_is_named(connect, http):
    with stops_as(Failed, match="NEVER_SET"):
        await connect(url=http.url, headers={"Authorization": "${NEVER_SET}"}).assemble()
