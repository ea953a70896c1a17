"""The `runstead` command. Each command imports what is heavy only when it runs, so that `--help` is quick."""

import sys

import typer

from runstead.cli import demo, dev, init, migrate, serve, token
from runstead.internal.devstack import StackError

app = typer.Typer(
    help="Durable, auditable runs for LangGraph agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (demo.demo, init.init, dev.dev, token.token):
    app.command(rich_help_panel="On this machine")(command)
for command in (serve.serve, migrate.migrate):
    app.command(rich_help_panel="In production")(command)


def main() -> None:
    try:
        app(prog_name="runstead")
    except StackError as error:
        sys.exit(str(error))
