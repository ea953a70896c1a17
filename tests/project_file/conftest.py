import pytest

from runstead.internal.project import ProjectError, load_project


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write the files, given as text or bytes by path, and load the project that they make."""
    monkeypatch.chdir(tmp_path)

    def write_and_load(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_project(tmp_path.relative_to(tmp_path))

    return write_and_load


@pytest.fixture
def mistake(load):
    def message(files):
        with pytest.raises(ProjectError) as raised:
            load(files)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return message
