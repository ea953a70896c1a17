"""What the commands say when they cannot do their work."""

import socket
import subprocess
import sys

import pytest

from runstead._local.devstack import StackError, programs
from runstead._local.devstack.data_dir import DataDir
from tests.dev.terminal import refusal, runstead


def test_help_imports_nothing_heavy():
    probe = "import sys, runstead.cli.main; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())

    assert not modules & {"grpc", "sqlalchemy", "langchain_core", "langgraph", "fastapi"}


def test_dev_without_a_project_points_to_init(tmp_path):
    assert "runstead init" in refusal(runstead("dev", cwd=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_graph_that_cannot_be_imported_stops_dev(tmp_path):
    (tmp_path / "runstead.yaml").write_text("graphs: {triage: ./triage.py:graph}\nagents: {triage: {graph: triage}}")
    (tmp_path / "triage.py").write_text("import no_such_library")

    result = runstead("dev", "--port", "0", cwd=tmp_path)

    assert result.returncode == 1
    assert "triage.py" in result.stderr and "no_such_library" in result.stderr
    assert not (tmp_path / ".runstead" / "dev.json").exists()
    assert not (tmp_path / ".runstead" / "postgres" / "data" / "postmaster.pid").exists()


def test_a_token_needs_a_dev_stack(tmp_path):
    result = runstead("token", "--org", "o", "--subject", "s", "--role", "user", cwd=tmp_path)

    assert "runstead dev" in refusal(result)
    assert result.stdout == ""


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "tools.py").write_text("mine")

    assert "tools.py" in refusal(runstead("init", tmp_path))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"tools.py": "mine"}


def test_migrate_names_a_database_that_is_down_but_no_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            f"RUNSTEAD_{role.upper()}_DATABASE_URL": f"postgresql://{role}:hush@127.0.0.1:{closed.getsockname()[1]}/db"
            for role in ("admin", "run_api", "manifest", "audit")
        }
        message = refusal(runstead("migrate", env=env))

    assert "cannot migrate" in message and "hush" not in message


def test_a_postgres_that_cannot_be_had_comes_with_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(StackError, match=r"install (-y postgresql-|postgresql@)99"):
        programs.find_postgres(99, print)


def test_dev_leaves_somebody_elses_postgres_folder_alone(tmp_path):
    (tmp_path / "runstead.yaml").write_text("agents: {}")
    (theirs := tmp_path / "data" / "postgres" / "PG_VERSION").parent.mkdir(parents=True)
    theirs.write_text("15")

    result = runstead("dev", "--port", "0", "--data-dir", "data", cwd=tmp_path)

    assert result.returncode == 1 and "another --data-dir" in result.stderr
    assert theirs.read_text() == "15"


def test_a_data_folder_of_an_earlier_release_is_not_refused_for_a_secret_that_it_lacks(tmp_path):
    (tmp_path / "secrets.json").write_text('{"JWT_SECRET": "kept"}')
    with DataDir(tmp_path).claim():
        secrets = DataDir(tmp_path).secrets
    assert secrets["JWT_SECRET"] == "kept" and secrets["GATEWAY_TOKEN"]
