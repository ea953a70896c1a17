"""`runstead init`, then `runstead dev`. A start is slow, so the tests share one stack, which the last one ends."""

import os
import re
import shlex
import signal
import socket
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest

from tests.dev.terminal import dev_in, is_alive, refusal, runstead
from tests.harness import Caller, until

SHELL = {"OPENAI_API_KEY": "sk-for-workers-only", "RUNSTEAD_JWKS_URL": "http://127.0.0.1:1/of-another-deployment"}


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    """Its folder has a long name with spaces, below one that only its owner can enter."""
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    folder = private / ("a long näme " * 12).strip()
    assert runstead("init", folder).returncode == 0
    with dev_in(folder, env=SHELL) as running:
        yield running


def test_the_command_in_the_greeting_refunds_an_order(dev):
    command = re.search(r"runstead (runs create .*)", dev.output)[1]

    result = runstead(*shlex.split(command), cwd=dev.folder)

    assert result.returncode == 0, result
    assert "scripted" in result.stdout
    assert (dev.folder / "refunds.txt").read_text() == "Refunded $49.00 for order A-1001.\n"


def test_the_console_link_is_signed_in_as_somebody_who_can_approve(dev):
    url, token = re.search(r"(http://\S+)/console#token=(\S+)", dev.output).groups()
    user = dev.caller("user")
    run_id = user.start("Please refund A-1002.")
    [approval] = user.pending(run_id)

    assert Caller(url, token).decide(run_id, approval, "approve").status_code == 200
    assert "Refunded $249.00" in user.reach(run_id, "succeeded")["output"]["text"]


def test_each_service_holds_only_its_own_secrets(dev):
    def secrets(kind):
        variables = psutil.Process(dev.info["pids"][kind][0]).environ()
        ours = {name.removeprefix("RUNSTEAD_") for name in variables if name.startswith(("RUNSTEAD_", "OPENAI_"))}
        return {name for name in ours if name.endswith(("_TOKEN", "_SECRET", "_URL", "_KEY"))}

    assert secrets("gateway") == {"GATEWAY_TOKEN"}
    assert secrets("worker") == {"WORKER_TOKEN", "NATS_URL", "OPENAI_API_KEY"}
    assert secrets("dispatcher") == {"DISPATCHER_TOKEN", "NATS_URL"}
    assert secrets("audit") == {"DISPATCHER_TOKEN", "NATS_URL", "DATABASE_URL", "JWT_SECRET"}
    assert dev.info_file.stat().st_mode & 0o077 == 0


def test_everything_listens_on_loopback_only(dev):
    ours = {pid for pids in dev.info["pids"].values() for pid in pids}
    listening = [c.laddr for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in ours]

    assert len(listening) >= 12
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


async def test_the_database_syncs_to_disk_and_wants_its_password(dev):
    connection = await asyncpg.connect(dev.info["database_url"])
    assert await connection.fetchval("SHOW fsync") == "on"
    await connection.close()
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(dev.info["database_url"], password="wrong")


def test_a_second_dev_on_the_same_data_is_refused(dev):
    message = refusal(runstead("dev", "--port", "0", cwd=dev.folder))

    assert f"(pid {dev.process.pid}) is already running" in message
    assert dev.info["supervisor_pid"] == dev.process.pid


def test_a_taken_port_is_named(dev, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(runstead("dev", "--port", port, "--data-dir", tmp_path / "data", cwd=dev.folder))

    assert f"cannot listen on port {port}" in message


def test_what_is_killed_comes_back_on_its_port(dev):
    before, user = dev.info, dev.caller("user")
    orphan = psutil.Process(before["pids"]["postgres"][0]).children()[0]
    orphan.suspend()  # it cannot notice that its server has died
    victims = {kind: before["pids"][kind] for kind in ("postgres", "nats", "gateway")}
    for [pid] in victims.values():
        os.kill(pid, signal.SIGKILL)

    until(lambda: all(dev.info["pids"][kind] not in ([], pids) for kind, pids in victims.items()))

    assert {**dev.info, "pids": None} == {**before, "pids": None}
    assert "Which order" in user.finish("Hello")["output"]["text"]
    assert not is_alive(orphan)
    assert "postgres was killed by signal 9" in dev.output


def test_a_killed_dev_leaves_nothing_and_the_next_has_its_data_and_stops_cleanly(dev):
    user = dev.caller("user")
    run_id = user.finish("Hello again")["run_id"]
    processes = dev.descendants()
    psutil.Process(dev.info["pids"]["worker"][0]).suspend()

    dev.process.kill()
    until(lambda: not any(map(is_alive, processes)))
    assert not dev.info_file.exists()

    with dev_in(dev.folder, "--port", str(urlsplit(user.url).port), "--no-reload") as again:
        assert user.run(run_id)["status"] == "succeeded"
        (dev.folder / "runstead.yaml").write_text("agents: {}")
        assert "Which order" in user.finish("Hello")["output"]["text"]
        assert psutil.Process(again.info["pids"]["worker"][0]).ppid() == again.process.pid
        processes = again.descendants()
        again.process.send_signal(signal.SIGINT)
        assert again.process.wait(60) == 0
    assert not any(map(is_alive, processes))
    assert not dev.info_file.exists()
    assert "reloading" not in again.output
