import contextlib
import json
import signal
import subprocess
import sys

import pytest

from runstead._local.devstack.ports import Ports
from tests.gateway.replicas import replica
from tests.harness import RUNSTEAD


def assert_one_line(result, cause):
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert cause in line


def test_a_url_and_a_token_come_from_flags_or_variables(invoke, user):
    run_id = user.start({}, "gateway-echo")
    assert run_id in invoke("runs", "list", "--url", user.url + "/", "--token", user.token).stdout
    assert run_id in invoke("runs", "list", env={"RUNSTEAD_URL": user.url, "RUNSTEAD_TOKEN": user.token + "\n"}).stdout


def test_a_dev_stack_needs_no_flag(invoke, project, stack):
    run = json.loads(invoke("runs", "create", "gateway-echo", "--input", "{}", "--json").stdout)
    assert stack.caller("dev", "auditor").run(run["run_id"])["created_by"] == "cli-admin"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["runs", "get", "no/such?run"], 3, "RUN_NOT_FOUND"),
        (["runs", "watch", "missing"], 3, "RUN_NOT_FOUND"),
        (["runs", "create", "nobody", "Hello."], 3, "AGENT_NOT_FOUND"),
        (["usage", "--token", "nonsense"], 3, "UNAUTHENTICATED"),
        (["runs", "get", ".."], 2, "not a run's id"),
        (["runs", "create", "support"], 2, "either a text or --input"),
        (["runs", "create", "support", "--input", "{"], 2, "--input is not valid JSON"),
        (["runs", "create", "support", "--input", "@absent.json"], 2, "cannot read absent.json"),
        (["usage", "--url", "127.0.0.1", "--token", "t"], 2, "must start with http"),
        (["usage", "--data-dir", "elsewhere"], 4, "no running dev stack"),
    ],
)
def test_a_failure_is_one_line(invoke, project, arguments, code, cause):
    assert_one_line(invoke(*arguments, code=code), cause)


def test_a_dev_stacks_token_is_not_sent_to_a_given_url(invoke, project, user):
    assert_one_line(invoke("usage", "--url", user.url, code=2), "needs a token")


def test_a_server_that_is_absent_or_no_gateway_is_one_line(invoke, stack):
    metrics = f"http://127.0.0.1:{stack.children['gateway'][0].probe_port}"
    assert_one_line(invoke("usage", "--url", metrics, "--token", "t", code=4), "not as a gateway")
    with contextlib.closing(Ports()) as ports:
        url = f"http://127.0.0.1:{ports.reserve()}"
        for command in (["usage"], ["runs", "watch", "x"], ["runs", "get", "x", "--wait"]):
            assert_one_line(invoke(*command, "--url", url, "--token", "t", code=4), f"cannot reach {url}")


def test_watching_survives_a_killed_gateway(stack, user):
    run_id = user.start({}, "gateway-asks")
    [pending] = user.pending(run_id)
    with replica(stack, "gateway") as gateway:
        command = [*RUNSTEAD, "runs", "watch", run_id, "--json", "--url", gateway.serving(user).url]
        with subprocess.Popen([*command, "--token", user.token], stdout=subprocess.PIPE) as watching:
            lines = [watching.stdout.readline()]
            gateway.end(signal.SIGKILL)
            user.decide(run_id, pending, "answer", value=1)
            gateway.start()
            lines += watching.stdout
    assert watching.returncode == 0
    assert list(map(json.loads, lines)) == [event.envelope for event in user.events(run_id)]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *RUNSTEAD[1:], "runs", "create", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"langgraph", "grpc", "sqlalchemy", "httpx"}


def test_the_shell_completes_commands_and_values():
    def complete(words):
        env = {"_RUNSTEAD_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.check_output(RUNSTEAD, env=env, text=True).split()

    assert complete("runstead runs ap") == ["approve"]
    assert complete("runstead runs list --status wa") == ["waiting_for_user"]
