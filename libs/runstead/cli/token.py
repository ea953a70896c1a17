"""`runstead token`."""

from pathlib import Path
from typing import Annotated

import typer

from runstead._local.devstack.data_dir import DEFAULT_DATA_DIR, DataDir


def token(
    org: Annotated[str, typer.Option(help="The org that the bearer belongs to.")],
    subject: Annotated[str, typer.Option(help="Who the bearer is.")],
    role: Annotated[list[str], typer.Option(help="user, approver, auditor, admin or operator. Repeat for several.")],
    hours: Annotated[float, typer.Option(min=0, max=24 * 365, help="How long the token lasts.")] = 24,
    data_dir: Annotated[Path, typer.Option(help="The dev stack's data.")] = DEFAULT_DATA_DIR,
) -> None:
    """Print a bearer token for a dev stack."""
    print(DataDir(data_dir).token(org, subject, role, seconds=hours * 3600))
