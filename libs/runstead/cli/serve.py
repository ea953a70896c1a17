"""`runstead serve`."""

import importlib
from typing import Annotated, Literal

import typer

Service = Literal["run-api", "dispatcher", "worker", "manifest", "audit", "gateway"]


def serve(service: Annotated[Service, typer.Argument(help="The service to run.")]) -> None:
    """Run one service, configured by RUNSTEAD_* variables, until SIGTERM."""
    importlib.import_module(f"runstead.{service.replace('-', '_')}.main").main()
