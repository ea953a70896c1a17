"""`runstead demo`."""

from typing import Annotated

import typer


def demo(
    crash: Annotated[bool, typer.Option("--crash", help="Kill the worker in the middle of the refund.")] = False,
    model: Annotated[
        str | None, typer.Option(help="A real model instead of the script, such as openai:gpt-4.1-mini.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The server of that model, if it is not its provider's.")] = None,
) -> None:
    """Run a refund on a throwaway stack, and show its events, manifest and audit record."""
    if base_url and not model:
        raise typer.BadParameter("needs --model", param_hint="--base-url")
    from runstead._local.demo import run_demo

    run_demo(crash=crash, model=model, base_url=base_url)
