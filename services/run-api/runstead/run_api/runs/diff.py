"""Where two manifests differ."""

import json
from collections.abc import Iterator
from typing import Any

from runstead.internal.limits import dump_json
from runstead.internal.refusals import Code, Refusal
from runstead.v1.run_pb2 import Run
from runstead.v1.run_service_pb2 import ManifestChange


def diff_manifests(before: Run, after: Run) -> list[ManifestChange]:
    for run in (before, after):
        if not run.manifest_json:
            raise Refusal(Code.MANIFEST_UNKNOWN, f"the run {run.run_id} has no manifest")
    return list(_changes((), json.loads(before.manifest_json), json.loads(after.manifest_json)))


def _changes(path: tuple[str, ...], before: Any, after: Any) -> Iterator[ManifestChange]:
    old, new = _parts(before), _parts(after)
    if old is not None and new is not None:
        for name in sorted(old.keys() | new.keys()):
            yield from _changes((*path, name), old.get(name), new.get(name))
    elif before != after:
        yield ManifestChange(path=".".join(path), from_json=dump_json(before), to_json=dump_json(after))


def _parts(value: Any) -> dict[str, Any] | None:
    """A list of named things is compared by name, so that adding one tool does not seem to change the rest."""
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        named = {str(item["name"]): item for item in value}
        return named if len(named) == len(value) else None
    return value if isinstance(value, dict) else None
