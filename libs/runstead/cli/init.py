"""`runstead init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from runstead._local.starter import write_starter


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path()) -> None:
    """Write a starter project: a refund agent that runs with no API key, and a test of it."""
    try:
        written = write_starter(folder)
    except OSError as error:
        raise SystemExit(f"cannot write a project in {folder}: {error.strerror or error}") from None
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"""\
Wrote {", ".join(map(str, written))}. Start it:

  {enter}runstead dev

Order A-1001 is refunded at once, and A-1002 waits for an approval.
The model is a script; the comment in runstead.yaml says how to use a real one.
With pytest installed, `pytest` there runs test_support.py.""")
