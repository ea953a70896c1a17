"""What may be added to, and never changed: the migrations, and the names that programs and scripts use."""

import json
from pathlib import Path

import pytest

from tests.releases.versions import CHECKOUT, PROGRAMS, output_of, python


@pytest.mark.parametrize("service", ["run-api", "manifest", "audit"])
def test_released_migrations_are_unchanged(service):
    def files(folder):
        paths = [*folder.glob("[0-9]*.py"), *folder.glob("[0-9]*/*.sql")]
        return {path.relative_to(folder): path.read_bytes() for path in paths}

    migrations = f"runstead/{service.replace('-', '_')}/migrations"
    [installed] = Path(python("old")).parents[1].glob(f"lib/*/site-packages/{migrations}")
    old, new = files(installed), files(CHECKOUT / "services" / service / migrations)
    last_revision = max(str(path)[:4] for path in old)
    assert {path: text for path, text in new.items() if str(path)[:4] <= last_revision} == old


def test_public_names_commands_and_their_parameters_remain():
    old, new = (json.loads(output_of(python(version), "-P", PROGRAMS / "surface.py")) for version in ("old", "new"))
    assert "key" in old["runstead.sdk.effect"] and "--wait" in old["runstead runs create"]
    assert not old.keys() - new.keys()

    changed = [
        f"{name}: {parameter}"
        for name, parameters in old.items()
        for parameter, facts in parameters.items()
        if parameter not in new[name] or not facts.items() <= new[name][parameter].items()
    ]
    newly_required = [
        f"{name}: {parameter}"
        for name in old
        for parameter, facts in new[name].items()
        if parameter not in old[name] and "default" not in facts
    ]
    assert (changed, newly_required) == ([], [])
