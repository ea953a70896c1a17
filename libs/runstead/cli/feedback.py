"""`runstead runs feedback`."""

from typing import Annotated

import typer

from runstead._remote.exits import Exit, Failure
from runstead._remote.options import AsJson, RunId, run_path
from runstead._remote.server import Server, calls_api
from runstead._remote.tables import print_table
from runstead._remote.text import local_time, print_json


@calls_api
def feedback(
    server: Server,
    run_id: RunId,
    score: Annotated[float | None, typer.Option(min=0, max=1, help="From 0, the worst, to 1.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="A label; repeat it for more.")] = None,
    comment: Annotated[str | None, typer.Option(help="Why.")] = None,
    correction: Annotated[str | None, typer.Option(help="The answer that the run should have given.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run, and show what everybody has said of it."""
    api, path = server.api(), f"{run_path(run_id)}/feedback"
    if score is not None:
        api.post(path, score=score, labels=label, comment=comment, correction=correction)
    elif label or comment or correction:
        raise Failure(Exit.USAGE, "feedback needs a --score")
    page = api.get(path)
    if as_json:
        print_json(page)
        return
    rows = [
        [
            one["created_by"],
            local_time(one["created_at"]),
            one["score"],
            ", ".join(one["labels"]),
            one["comment"],
            one["correction"],
        ]
        for one in page["feedback"]
    ]
    print_table(["By", "When", "Score", "Labels", "Comment", "Correction"], rows, empty="No feedback.")
