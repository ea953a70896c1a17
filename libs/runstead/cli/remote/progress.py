"""Progress goes to standard error, and only if that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


@contextlib.contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yields the function that counts one more."""
    columns = (what, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    options = {"transient": True, "redirect_stdout": False, "disable": not sys.stderr.isatty()}
    with Progress(*columns, console=Console(stderr=True), **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task(what, total=total)
        yield lambda: bar.advance(task)
