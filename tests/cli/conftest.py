import json

import pytest
from typer.testing import CliRunner

from runstead.cli.main import app


@pytest.fixture(autouse=True)
def _no_server_from_the_shell(monkeypatch):
    for name in ("RUNSTEAD_URL", "RUNSTEAD_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def invoke():
    def invoke(*arguments, code=0, **options):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def project(stack, tmp_path, monkeypatch):
    """The working folder is somewhere inside a project whose dev stack is running."""
    (tmp_path / ".runstead").symlink_to(stack.data_dir.path)
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    return tmp_path


@pytest.fixture
def cli(invoke, project, org):
    """What a command prints, parsed if it is asked for JSON."""

    def cli(*arguments, **options):
        printed = invoke(*arguments, "--org", org, **options).stdout
        return json.loads(printed) if "--json" in arguments else printed

    return cli
