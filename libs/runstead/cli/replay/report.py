"""A replay's findings, for a person."""

from collections.abc import Iterator
from typing import Any

from runstead.cli.remote.options import Json
from runstead.cli.remote.tables import print_fields, print_table
from runstead.cli.remote.text import count, dollars, one_line
from runstead.cli.replay.comparison import is_new_failure

_MOST_CHARS = 100
_WORDS = {"dropped": "no longer calls", "new": "now calls", "changed": "other arguments for"}


def print_report(summary: Json, changes: list[Json]) -> None:
    rows = [[change["run_id"], *row] for change in changes for row in _differences(change)]
    print_table(["Run", "Change", "Before", "After"], rows, empty="Nothing changed." if changes else "No run matched.")
    if not changes:
        return
    before, after = summary["usage"]["from"], summary["usage"]["to"]
    print()
    print_fields(
        {
            "Replayed": summary["replayed"],
            "Decided differently": summary["decisions_changed"],
            "Answered differently": summary["answers_changed"],
            "Newly failed": summary["new_failures"],
            "Tokens": f"{count(before['tokens'])} → {count(after['tokens'])}",
            "Cost": f"{dollars(before['cost_usd'])} → {dollars(after['cost_usd'])}",
        }
    )


def _differences(change: Json) -> Iterator[tuple[str, str, str]]:
    for decision in change["decisions"]:
        yield f"{_WORDS[decision['change']]} {decision['tool']}", _brief(decision["from"]), _brief(decision["to"])
    if is_new_failure(change):
        error = change["error"]
        yield "fails", "", _brief(f"{error['code']}: {error['message']}" if error else change["status"]["to"])
    elif answer := change["answer"]:
        yield "another answer", _brief(answer["from"]), _brief(answer["to"])


def _brief(value: Any) -> str:
    return one_line(value["text"] if isinstance(value, dict) and value.keys() == {"text"} else value, _MOST_CHARS)
