"""The options with which commands choose runs."""

from typing import Annotated, Literal

import typer

Status = Annotated[
    Literal["queued", "running", "waiting_for_user", "succeeded", "failed", "cancelled"] | None,
    typer.Option(help="Only runs with this status."),
]
Agent = Annotated[str | None, typer.Option(help="Only runs of this agent.")]
Fingerprint = Annotated[str | None, typer.Option(help="Only runs with this manifest.")]
Tool = Annotated[str | None, typer.Option(help="Only runs that called this tool.")]
