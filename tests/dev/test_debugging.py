"""Stopping in a run's code for longer than its lease (2 s), its time limit (2 s) and its effect's time-out (1 s)."""

import contextlib
import itertools
import json
import socket
import time

from tests.harness import until

PAUSE_SECONDS = 3


def stay_stopped(author, run_id):
    """Here the passing of time is what is tested."""
    time.sleep(PAUSE_SECONDS)
    assert author.run(run_id)["status"] == "running"


def finish_unharmed(author, run_id):
    [question] = author.pending(run_id)
    assert question["kind"] == "input"
    author.decide(run_id, question, "answer", value="yes")  # the next attempt, too, has time left
    assert author.reach(run_id, "succeeded")["output"] == {"paid": 4200, "answer": "yes"}
    assert [attempt["outcome"] for attempt in author.trace(run_id)["attempts"]] == ["paused", "succeeded"]


def test_breakpoint_opens_pdb_in_the_terminal(workshop, author):
    terminal = workshop.process
    until(lambda: "a debugger can attach" in (workshop.folder / ".runstead/logs/worker.log").read_text())
    in_effect = author.start({"stop_in": "effect"}, "debugged")
    terminal.expect_exact("(Pdb) ")
    terminal.sendline("p cents + 1")
    terminal.expect_exact("4201")
    stay_stopped(author, in_effect)
    terminal.sendline("continue")
    finish_unharmed(author, in_effect)

    in_async_node = author.start({"stop_in": "node"}, "debugged")
    terminal.expect(r"confirm\(\)[^(]+\(Pdb\) ")
    stay_stopped(author, in_async_node)
    terminal.sendeof()
    finish_unharmed(author, in_async_node)


class Editor:
    """Speaks the Debug Adapter Protocol."""

    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._numbers = itertools.count(1)

    def send(self, command, **arguments):
        body = json.dumps({"seq": next(self._numbers), "type": "request", "command": command, "arguments": arguments})
        self._stream.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._stream.flush()

    def receive(self, name):
        while True:
            length, _ = int(self._stream.readline().split(b":")[1]), self._stream.readline()
            message = json.loads(self._stream.read(length))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.receive(command)


def test_an_attached_debugger_stops_the_code_but_not_the_lease(workshop, author, debug_port):
    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", debug_port), timeout=60)

    source = workshop.folder / "graphs.py"
    line = next(n for n, text in enumerate(source.read_text().splitlines(), 1) if "a debugger stops here" in text)
    with until(connect, 60) as connection:
        editor = Editor(connection)
        editor.ask("initialize", adapterID="tests")
        editor.send("attach", justMyCode=True)
        editor.receive("initialized")
        editor.ask("setBreakpoints", source={"path": str(source)}, breakpoints=[{"line": line}])
        editor.ask("configurationDone")

        run_id = author.start({"stop_in": "nowhere"}, "debugged")
        stop = editor.receive("stopped")
        frame = editor.ask("stackTrace", threadId=stop["threadId"])["stackFrames"][0]
        assert stop["allThreadsStopped"]
        assert editor.ask("evaluate", expression="cents", frameId=frame["id"])["result"] == "4200"
        stay_stopped(author, run_id)
        editor.ask("continue", threadId=stop["threadId"])
        finish_unharmed(author, run_id)
        editor.ask("disconnect")

    with until(connect, 60) as connection:
        assert Editor(connection).ask("initialize", adapterID="tests")
