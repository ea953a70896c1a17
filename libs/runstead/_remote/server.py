"""Which server a command calls, and as whom."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from runstead._local.devstack import StackError
from runstead._local.devstack.data_dir import DEFAULT_DATA_DIR, DEFAULT_ORG, DataDir
from runstead._remote.exits import Exit, Failure
from runstead._remote.text import one_line

if TYPE_CHECKING:
    from runstead._remote.api import Api

_option = functools.partial(typer.Option, rich_help_panel="Server")


@dataclasses.dataclass(frozen=True)
class Server:
    url: Annotated[str | None, _option(envvar="RUNSTEAD_URL", help="The gateway. Default: the dev stack's.")] = None
    token: Annotated[str | None, _option(envvar="RUNSTEAD_TOKEN", help="A bearer token.")] = None
    data_dir: Annotated[Path | None, _option(help="The dev stack's data. Default: the nearest .runstead.")] = None
    org: Annotated[str | None, _option(help=f"The org to act in, on a dev stack. Default: {DEFAULT_ORG}.")] = None

    def api(self, role: str = "admin") -> "Api":
        """A dev stack gets a token with that role. Each role is another subject: nobody approves their own run."""
        from runstead._remote.api import Api

        token = (self.token or "").strip()
        if token and self.org:
            raise Failure(Exit.USAGE, "--org cannot go with a token, which names its own org")
        if self.url:
            if not token:  # a dev stack's token is not for other servers to see
                raise Failure(Exit.USAGE, "a URL needs a token: pass --token, or set RUNSTEAD_TOKEN")
            return Api(self.url.strip(), token)
        stack = DataDir(self.data_dir or _nearest_data_dir())
        try:
            url = stack.running()["gateway_url"]
            return Api(url, token or stack.token(self.org or DEFAULT_ORG, f"cli-{role}", [role]))
        except StackError as error:
            raise Failure(Exit.UNREACHABLE, f"{error}; for another server, pass --url and --token") from None


def calls_api(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Server`, by that class's options, and report a `Failure`."""
    shared = inspect.signature(Server).parameters
    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *(option.replace(kind=option.KEYWORD_ONLY) for option in shared.values())]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        try:
            command(Server(**{name: values.pop(name) for name in shared}), **values)
        except Failure as failure:
            print(f"runstead: {one_line(str(failure))}", file=sys.stderr)
            raise typer.Exit(failure.status) from None

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _nearest_data_dir() -> Path:
    candidates = (folder / DEFAULT_DATA_DIR for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_dir()), DEFAULT_DATA_DIR)
