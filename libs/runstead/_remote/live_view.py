"""A run as it happens: a line for each event worth one, and on a terminal the model's words as they arrive."""

from collections.abc import Iterable

from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from runstead._remote.options import Json
from runstead._remote.run_views import awaited, questions
from runstead._remote.tables import console, status
from runstead._remote.text import duration, harmless, local_time, one_line

_PREVIEW_CHARS = 400
_INDENT = "\n" + " " * 10
_ACTIVITIES = {
    "run.created": "queued",
    "run.requeued": "queued",
    "run.resumed": "queued",
    "run.started": "running",
    "run.waiting": "waiting for a person",
    "model.started": "thinking",
    "model.completed": "running",
    "tool.started": "calling a tool",
}


def show_live(run_id: str, events: Iterable[Json]) -> None:
    out, spinner = console(), Spinner("dots", style="cyan")
    said: dict[str, str] = {}
    with Live(spinner, console=out, transient=True, auto_refresh=out.is_terminal):
        for event in events:
            kind, data = event["type"], event["data"]
            if kind == "model.delta":
                text = said[data["model_call_id"]] = said.get(data["model_call_id"], "") + data["text"]
                spinner.update(text=Text(harmless(text[-_PREVIEW_CHARS:])))
            elif kind in _ACTIVITIES:
                spinner.update(text=Text(_ACTIVITIES[kind], "dim"))
            for line in _lines(run_id, kind, data, said):
                out.print(Text.assemble((local_time(event["at"], "%H:%M:%S  "), "dim"), line), soft_wrap=True)


def _lines(run_id: str, kind: str, data: Json, said: dict[str, str]) -> list[Text]:
    match kind:
        case "model.completed":
            text = said.pop(data["model_call_id"], "")
            # Indented, so that a reply cannot pass one of its lines off as an event.
            return [Text(harmless(text).replace("\n", _INDENT), "bold")] if text else []
        case "run.waiting":
            return questions(run_id, data)
        case "run.succeeded" | "run.cancelled":
            return [status(kind.removeprefix("run."))]
        case "run.failed":
            return [status("failed").append(one_line(f": {data['error']['code']}: {data['error']['message']}"))]
    return [Text(one_line(note))] if (note := _note(kind, data)) else []


def _note(kind: str, data: Json) -> str | None:
    match kind:
        case "run.created":
            return f"created for {data['agent']}"
        case "run.started":
            return f"attempt {data['attempt']} started"
        case "run.requeued" if data.get("waits"):
            return f"waiting for {'; '.join(map(awaited, data['waits']))}"
        case "wait.ended":
            return f"{data['kind']} {data['name'] or ''}".strip() + f": {data['outcome']}"
        case "run.requeued":
            return f"queued again ({data['reason']})"
        case "run.cancel_requested":
            return f"{data['requested_by']} asked to cancel"
        case "manifest.drifted":
            return "the assets differ from the manifest"
        case "decision.recorded":
            return f"{data['decided_by']} decided: {data['decision']}"
        case "model.failed":
            return f"model call {data['status']}"
        case "tool.completed":
            return f"{data['name']} done in {duration(data['latency_ms'])}"
        case "tool.failed":
            return f"{data['name']} {data['status']}"
    return None
