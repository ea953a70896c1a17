import contextlib
import os
import pty
import subprocess

from tests.harness import RUNSTEAD, Hold, Turn, call

HOSTILE = "[/bold][link=x]:smile: \x1b]0;title\x07\x9b2J\r\u202e 退款 😀"
SPELLED_OUT = r"[/bold][link=x]:smile: \u001b]0;title\u0007\u009b2J"


def test_markup_and_escapes_stay_text(cli, user, model):
    run_id = user.start(
        f"{HOSTILE} {model.script(call('refund_order', order_id=HOSTILE, amount_cents=20_000), HOSTILE)}"
    )
    user.pending(run_id)
    outputs = [cli("runs", "get", run_id), cli("runs", "reject", run_id, "--comment", HOSTILE)]
    outputs += [cli("runs", command, run_id) for command in ("watch", "trace", "get")]
    for output in outputs:
        assert SPELLED_OUT in output and "退款 😀" in output
        assert not set(output) & set("\x1b\x07\x9b\r\u202e")
    assert cli("runs", "get", run_id, "--json")["output"]["text"] == HOSTILE


def test_a_terminal_shows_words_before_the_reply_is_complete(user, model):
    hold = Hold()
    run_id = user.start(model.script(Turn("[red]\x1b[2JFirst and then the rest.", hold=hold)))
    screen, terminal = pty.openpty()
    env = {"TERM": "xterm", "RUNSTEAD_URL": user.url, "RUNSTEAD_TOKEN": user.token}
    with subprocess.Popen([*RUNSTEAD, "runs", "watch", run_id], stdout=terminal, env=env) as watching:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):  # Linux's end of a terminal
            while piece := output.read(4096):
                shown += piece
                if rb"[red]\u001b[2JFir" in shown:
                    hold.release()
    assert watching.returncode == 0 and hold.released.is_set()
    assert b"and then the rest." in shown and b"\x1b[32msucceeded" in shown and b"\x1b[2J" not in shown
