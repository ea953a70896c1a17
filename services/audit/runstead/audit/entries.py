"""An entry of the audit log: made from a sensitive action, hashed, and shown."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, NoReturn, Self
from uuid import UUID

from google.protobuf import text_format

from runstead.internal.identity import PLATFORM
from runstead.internal.limits import MAX_BODY_BYTES, check_text, dump_json
from runstead.internal.postgres import Row
from runstead.internal.refusals import Refusal
from runstead.internal.v1.outbox_pb2 import ActionKey, SensitiveAction
from runstead.v1.audit_service_pb2 import AuditEntry

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_QUOTED_CHARS = 16_384


class Key(NamedTuple):
    org_id: str
    source: str
    action_id: str

    @classmethod
    def parse(cls, key: ActionKey) -> Self | None:
        """`None` for a key that no outbox could have given."""
        try:
            org_id = check_text("org_id", key.org_id, required=True)
            return cls(org_id, check_text("source", key.source, 64, required=True), str(UUID(key.action_id)))
        except (Refusal, ValueError):
            return None


def columns_of(action: SensitiveAction) -> dict[str, Any]:
    """What is malformed is quoted in an entry of its own kind. Were it dropped, its outbox would send it for ever."""
    try:
        return _checked_columns(action)
    except (Refusal, ValueError, OverflowError, RecursionError) as error:
        received = text_format.MessageToString(action, as_utf8=False, as_one_line=True)
        return {
            "at": datetime.now(UTC),
            "actor": PLATFORM,
            "action": "audit.malformed_action",
            "run_id": None,
            "manifest_fingerprint": None,
            "details": dump_json({"cause": str(error), "received": received[:_QUOTED_CHARS]}),
        }


def _checked_columns(action: SensitiveAction) -> dict[str, Any]:
    at = action.at.ToDatetime(UTC)
    if not _EPOCH.year <= at.year < 9999:
        raise ValueError("the time is out of range")
    details = check_text("details", action.details_json or "{}", MAX_BODY_BYTES)
    if not isinstance(json.loads(details, parse_constant=_refuse_constant), dict):
        raise ValueError("the details are not a JSON object")
    return {
        "at": at,
        "actor": check_text("actor", action.actor, required=True),
        "action": check_text("action", action.action, required=True),
        "run_id": str(UUID(action.run_id)) if action.run_id else None,
        "manifest_fingerprint": bytes.fromhex(action.manifest_fingerprint) or None,
        "details": details,
    }


def _refuse_constant(literal: str) -> NoReturn:
    raise ValueError(f"the details contain {literal}")


def chain_hash(previous: bytes, entry: Mapping[str, Any] | Row) -> bytes:
    """Auditors compute this too, and stored chains depend on it: it can never change."""
    fingerprint = entry["manifest_fingerprint"]
    fields = [
        previous.hex(),
        entry["org_id"],
        entry["sequence"],
        entry["source"],
        entry["action_id"],
        (entry["at"] - _EPOCH) // _MICROSECOND,
        entry["actor"],
        entry["action"],
        entry["run_id"],
        None if fingerprint is None else fingerprint.hex(),
        entry["details"],
    ]
    return hashlib.sha256(dump_json(fields).encode()).digest()


def view(row: Row) -> AuditEntry:
    return AuditEntry(
        sequence=row["sequence"],
        actor=row["actor"],
        action=row["action"],
        run_id=row["run_id"],
        at=row["at"],
        details_json=_as_json(row["details"]),
        manifest_fingerprint=row["manifest_fingerprint"].hex() if row["manifest_fingerprint"] else None,
        hash=row["hash"].hex(),
        org_id=row["org_id"],
        source=row["source"],
        action_id=row["action_id"],
    )


def _as_json(details: str) -> str:
    """Stored text may have been tampered with, and the gateway puts it into its reply unread."""
    try:
        json.loads(details, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return dump_json({"unreadable": details})
    return details
