"""`runstead dev`."""

from pathlib import Path
from typing import Annotated

import typer

from runstead._local.devstack.data_dir import DEFAULT_DATA_DIR


def dev(
    project: Annotated[
        Path | None, typer.Option(help="The project file.", show_default="./runstead.yaml, else ./langgraph.json")
    ] = None,
    data_dir: Annotated[Path, typer.Option(help="Where data, secrets and logs are kept.")] = DEFAULT_DATA_DIR,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The gateway's port.", show_default="8080, else a free one")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many worker processes to run.")] = 1,
    reload: Annotated[bool, typer.Option(help="Put the project's files into service when they are saved.")] = True,
    debug_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Let a debugger attach to the worker's debugpy on this port.")
    ] = None,
) -> None:
    """Run PostgreSQL, NATS and all six services for a project, until Ctrl-C."""
    from runstead._local.devstack.foreground import run_in_foreground

    run_in_foreground(project, data_dir, port, workers, reload=reload, debug_port=debug_port or 0)
