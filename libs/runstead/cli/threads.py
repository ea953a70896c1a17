"""`runstead threads`."""

from typing import Annotated, Literal

import typer

from runstead._remote.options import AsJson, Limit, json_option, named_path
from runstead._remote.server import Server, calls_api
from runstead._remote.tables import print_table
from runstead._remote.text import local_time, one_line, print_json

app = typer.Typer(help="Read threads and their state, and copy or delete them.", no_args_is_help=True)

ThreadId = Annotated[str, typer.Argument(help="The thread's id.")]


@app.command("list")
@calls_api
def list_threads(
    server: Server,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    status: Annotated[Literal["idle", "busy", "interrupted", "failed"] | None, typer.Option()] = None,
    metadata: Annotated[str | None, typer.Option(help="An object that theirs must contain: JSON or @FILE.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List threads, newest first."""
    wanted = [json_option("--metadata", metadata)] if metadata else None
    page = server.api().post("/thread-search", agent=agent, status=status, metadata=wanted, page_size=limit)
    if as_json:
        print_json(page)
        return
    rows = [[one["thread_id"], one["agent"], one["status"], local_time(one["updated_at"])] for one in page["threads"]]
    print_table(["Thread", "Agent", "Status", "Updated"], rows, empty="No threads.")


@app.command()
@calls_api
def state(
    server: Server,
    thread_id: ThreadId,
    checkpoint: Annotated[str | None, typer.Option(help="An older checkpoint's id.")] = None,
) -> None:
    """Print the graph's state as JSON."""
    print_json(server.api().get(f"{_path(thread_id)}/state", checkpoint_id=checkpoint)["state"])


@app.command()
@calls_api
def history(server: Server, thread_id: ThreadId, limit: Limit = 20, as_json: AsJson = False) -> None:
    """List a thread's checkpoints, newest first."""
    page = server.api().get(f"{_path(thread_id)}/history", page_size=limit)
    if as_json:
        print_json(page)
        return
    rows = [
        [one["checkpoint"]["checkpoint_id"], local_time(one["saved_at"]), one_line(", ".join(_next(one)), 60)]
        for one in page["states"]
    ]
    print_table(["Checkpoint", "Saved", "Next"], rows, empty="No checkpoints.")


@app.command()
@calls_api
def copy(server: Server, thread_id: ThreadId) -> None:
    """Copy a thread with its history, and print the copy's id."""
    print(server.api().post(f"{_path(thread_id)}/copy")["thread_id"])


@app.command()
@calls_api
def delete(server: Server, thread_id: ThreadId) -> None:
    """Cancel a thread's runs, free its id and erase it."""
    server.api().send("DELETE", _path(thread_id))


def _path(thread_id: str) -> str:
    return named_path("threads", thread_id, "a thread's id")


def _next(state: dict[str, list[dict[str, str]]]) -> list[str]:
    return [task["node"] for task in state["tasks"]]
