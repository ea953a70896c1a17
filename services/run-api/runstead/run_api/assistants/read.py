"""Reading assistants. The default ones have no rows, so a search is given them along with its criteria."""

from collections.abc import Iterable, Sequence
from typing import Any

from runstead.internal.assistants import default_assistant_id
from runstead.internal.enum_names import EnumNames
from runstead.internal.limits import MAX_BODY_BYTES, MAX_PAGE_BYTES, check_text, dump_json, invalid, parse_json
from runstead.internal.postgres import Query, Row, Transaction
from runstead.internal.v1.resolve_pb2 import OrgAgent
from runstead.v1 import assistant_service_pb2 as api

_MAX_PAGE_ITEMS = 1000
_DEFAULT_METADATA = '{"created_by":"system"}'
_ORDERS = EnumNames(api.AssistantOrder.DESCRIPTOR)


def _versions(which: str, updated_at: str) -> str:
    return f"""
        SELECT head.assistant_id, its.version, agent, name, description, config, context, metadata, created_by,
               head.created_at, {updated_at} AS updated_at
        FROM assistants AS head, LATERAL (
            SELECT * FROM assistant_versions
            WHERE org_id = head.org_id AND assistant_id = head.assistant_id AND {which} OFFSET 0
        ) AS its WHERE head.org_id = :org_id
    """


def _page(rows: str, order: str) -> str:
    """It stops after the row with which it would no longer have room for another."""
    return f"""
        SELECT * FROM (
            SELECT *, sum(octet_length(concat(config, context, metadata, description))) OVER (
                ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS bytes_before FROM ({rows} ORDER BY {order} LIMIT :limit OFFSET :offset) AS page
        ) AS weighed WHERE coalesce(bytes_before, 0) < {MAX_PAGE_BYTES - MAX_BODY_BYTES} ORDER BY {order}
    """


_CURRENT = _versions("version = head.version", "head.updated_at")
_HAS_METADATA = "metadata::jsonb @> ALL (CAST(:metadata AS jsonb[]))"
_MATCHING = f"""
    SELECT *, CASE CAST(:order_by AS text)
        WHEN 'name' THEN name WHEN 'agent' THEN agent WHEN 'assistant_id' THEN assistant_id::text
        WHEN 'updated_at' THEN to_char(updated_at, 'YYYYMMDDHH24MISSUS') ELSE to_char(created_at, 'YYYYMMDDHH24MISSUS')
    END COLLATE "C" AS sort_key FROM (
        {_CURRENT} UNION ALL
        SELECT assistant_id, 1, slug, slug, description, '{{}}', '{{}}', CAST(:default_metadata AS json), NULL, at, at
        FROM jsonb_to_recordset(CAST(:defaults AS jsonb))
            AS agent (assistant_id uuid, slug text, description text, at timestamptz)
    ) AS assistant WHERE :agent IN ('', agent) AND strpos(lower(name), lower(:name)) > 0 AND {_HAS_METADATA}
"""

_GET = Query(f"{_CURRENT} AND head.assistant_id = :assistant_id")
_COUNT = Query(f"SELECT count(*) FROM ({_MATCHING}) AS matching")
_SEARCH = Query(
    _page(
        f"SELECT * FROM ({_MATCHING}) AS matching",
        "CASE WHEN :ascending THEN sort_key END, sort_key DESC, assistant_id",
    )
)
_VERSIONS = Query(
    _page(f"{_versions(_HAS_METADATA, 'its.created_at')} AND head.assistant_id = :assistant_id", "version DESC")
)


def default_assistant(agent: OrgAgent) -> api.Assistant:
    return api.Assistant(
        assistant_id=default_assistant_id(agent.slug),
        version=1,
        agent=agent.slug,
        name=agent.slug,
        description=agent.description or None,
        config_json="{}",
        context_json="{}",
        metadata_json=_DEFAULT_METADATA,
        created_at=agent.published_at,
        updated_at=agent.published_at,
    )


def default_versions(assistant: api.Assistant, request: api.SearchAssistantVersionsRequest) -> list[api.Assistant]:
    """A default assistant's one version, if the request asks for it."""
    criteria = _common_criteria(request)
    matches = set(criteria["metadata"]) <= {"{}", _DEFAULT_METADATA}
    return [assistant] if matches and criteria["limit"] and not criteria["offset"] else []


async def read_assistant(transaction: Transaction, org_id: str, assistant_id: str) -> api.Assistant | None:
    row = await transaction.first(_GET, org_id=org_id, assistant_id=assistant_id)
    return _assistant(row) if row else None


async def search_assistants(
    transaction: Transaction, org_id: str, agents: Iterable[OrgAgent], request: api.SearchAssistantsRequest
) -> api.SearchAssistantsResponse:
    defaults = [
        {
            "assistant_id": default_assistant_id(agent.slug),
            "slug": agent.slug,
            "description": agent.description or None,
            "at": agent.published_at.ToJsonString(),
        }
        for agent in agents
    ]
    criteria = {
        **_common_criteria(request),
        "org_id": org_id,
        "defaults": dump_json(defaults),
        "default_metadata": _DEFAULT_METADATA,
        "agent": check_text("agent", request.agent),
        "name": check_text("name", request.name),
        "order_by": _ORDERS.name(request.order_by),
        "ascending": request.ascending,
    }
    return api.SearchAssistantsResponse(
        assistants=map(_assistant, await transaction.fetch(_SEARCH, **criteria)),
        total=await transaction.scalar(_COUNT, **criteria),
    )


async def search_versions(
    transaction: Transaction, org_id: str, assistant_id: str, request: api.SearchAssistantVersionsRequest
) -> Sequence[api.Assistant]:
    rows = await transaction.fetch(_VERSIONS, org_id=org_id, assistant_id=assistant_id, **_common_criteria(request))
    return [_assistant(row) for row in rows]


def parse_object(field: str, text: str) -> dict[str, Any]:
    document = parse_json(field, text or "{}")
    if not isinstance(document, dict):
        raise invalid(f"{field} must be an object")
    return document


def _common_criteria(request: api.SearchAssistantsRequest | api.SearchAssistantVersionsRequest) -> dict[str, Any]:
    limit = request.limit if request.HasField("limit") else 10
    if not 0 <= limit <= _MAX_PAGE_ITEMS or request.offset < 0:
        raise invalid(f"limit must be from 0 to {_MAX_PAGE_ITEMS}, and offset must not be negative")
    metadata = [dump_json(parse_object("metadata", text)) for text in request.metadata_json]
    return {"limit": limit, "offset": request.offset, "metadata": metadata}


def _assistant(row: Row) -> api.Assistant:
    plain = ("assistant_id", "version", "agent", "name", "description", "created_by", "created_at", "updated_at")
    return api.Assistant(
        **{name: row[name] for name in plain},
        config_json=row["config"],
        context_json=row["context"],
        metadata_json=row["metadata"],
    )
