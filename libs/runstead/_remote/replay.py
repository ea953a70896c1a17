"""What changed between a run and its replay, as data and as a report for a person."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from runstead._remote.options import Json
from runstead._remote.tables import print_fields, print_table
from runstead._remote.text import count, dollars, one_line

_MOST_CHARS = 100
_WORDS = {"dropped": "no longer calls", "new": "now calls", "changed": "other arguments for"}


def compare(original: Json, replay: Json) -> Json:
    """The differences between two traces."""
    before, after = original["run"], replay["run"]
    return {
        "run_id": before["run_id"],
        "replay_id": after["run_id"],
        "decisions": _decisions(_effects(original), _effects(replay)),
        "answer": None if before["output"] == after["output"] else {"from": before["output"], "to": after["output"]},
        "status": {"from": before["status"], "to": after["status"]},
        "error": after["error"],
        "usage": {"from": before["usage"], "to": after["usage"]},
    }


def _is_new_failure(change: Json) -> bool:
    return bool(change["status"]["to"] != "succeeded" and change["status"]["from"] != "failed")


def summarise(changes: list[Json]) -> Json:
    def total(side: str) -> Json:
        used = [change["usage"][side] for change in changes]
        counts = [usage[name] for usage in used for name in ("prompt_tokens", "completion_tokens")]
        is_known = not any(usage["calls_without_cost"] for usage in used)
        return {
            "tokens": None if None in counts else sum(counts),
            "cost_usd": f"{sum((Decimal(usage['cost_usd']) for usage in used), Decimal()):f}" if is_known else None,
        }

    return {
        "replayed": len(changes),
        "decisions_changed": sum(bool(change["decisions"]) for change in changes),
        "answers_changed": sum(bool(change["answer"]) for change in changes),
        "new_failures": sum(map(_is_new_failure, changes)),
        "usage": {"from": total("from"), "to": total("to")},
    }


def _effects(trace: Json) -> list[tuple[str, Any]]:
    """What the agent decided to do, whether or not it was then allowed to."""
    return [(call["name"], call["args"]) for call in trace["tool_calls"] if call["effect"]]


def _decisions(before: list[tuple[str, Any]], after: list[tuple[str, Any]]) -> list[Json]:
    """Calls that both made cancel out. Of the rest, two of one tool are one call with other arguments."""
    new, dropped = list(after), []
    for call in before:
        if call in new:
            new.remove(call)
        else:
            dropped.append(call)
    changes = []
    for tool, args in dropped:
        if successor := next((call for call in new if call[0] == tool), None):
            new.remove(successor)
        changes.append(
            {
                "change": "changed" if successor else "dropped",
                "tool": tool,
                "from": args,
                "to": successor and successor[1],
            }
        )
    return changes + [{"change": "new", "tool": tool, "from": None, "to": args} for tool, args in new]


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
    if _is_new_failure(change):
        error = change["error"]
        yield "fails", "", _brief(f"{error['code']}: {error['message']}" if error else change["status"]["to"])
    elif answer := change["answer"]:
        yield "another answer", _brief(answer["from"]), _brief(answer["to"])


def _brief(value: Any) -> str:
    return one_line(value["text"] if isinstance(value, dict) and value.keys() == {"text"} else value, _MOST_CHARS)
