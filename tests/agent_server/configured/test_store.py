"""The store's index and times to live, from graphs and through the native API."""

import math
import random

import pytest

from runstead.client import Client, Code, Refusal
from runstead.internal.v1.apply_pb2 import ProjectSettings
from tests.harness import fresh, until


@pytest.fixture
async def store(stack, admin):
    async with Client(stack.address(), admin.token, retry_seconds=0) as client:
        yield client


async def keys(store, prefix=("n",), **criteria):
    return [item.key for item in await store.search_items(prefix, **criteria)]


def in_graph(user, *calls):
    return user.finish({"calls": calls}, "librarian")["output"]["results"]


def age(stack, org, minutes):
    """As if the org's items had been written or refreshed that much earlier."""
    statement = "UPDATE run_api.store_items SET expires_at = expires_at - $2 * interval '1 minute' WHERE org_id = $1"
    stack.sql(statement, org, minutes)


async def test_a_query_ranks_items_and_those_that_are_not_indexed_come_last(store):
    await store.put_item(["n"], "pet", {"text": "my cat", "year": 1})
    await store.put_item(["n", "deep"], "both", {"text": "cat food", "year": 2})
    await store.put_item(["n"], "trip", {"text": "a train", "year": 3})
    await store.put_item(["n"], "secret", {"text": "my dog", "year": 4}, index=False)
    await store.put_item(["other"], "elsewhere", {"text": "dog"})
    found = await store.search_items(["n"], query="dog")
    assert [item.key for item in found] == ["pet", "both", "trip", "secret"]
    assert [item.score for item in found] == pytest.approx([1, math.sqrt(0.5), 0, None], abs=0.001)
    assert await keys(store, query="dog", limit=2, offset=1) == ["both", "trip"]
    assert await keys(store, query="dog", offset=3) == ["secret"]
    assert await keys(store, query="dog", filter={"year": {"$gte": 2}}, limit=1) == ["both"]


async def test_an_item_counts_once_with_its_nearest_field_and_loses_what_it_no_longer_says(store):
    await store.put_item(["n"], "list", {"text": "plane", "notes": ["soup", "cat", "dog"]}, index=["notes[*]"])
    await store.put_item(["n"], "zero", {"text": "@0 0 0 0"})
    scores = [(item.key, round(item.score, 2)) for item in await store.search_items(["n"], query="pet")]
    assert scores == [("list", 1), ("zero", 0)]
    await store.put_item(["n"], "list", {"text": "plane"})
    assert (await store.search_items(["n"], query="pet"))[0].score < 0.01
    await store.delete_item(["n"], "list")
    assert await keys(store, query="pet") == ["zero"]


@pytest.mark.parametrize("a", ["a", ""], ids=["awaited", "blocking"])
async def test_graphs_and_routes_share_one_index(store, user, a):
    await store.put_item(["n"], "routed", {"text": "bread"})
    _, pets, food = in_graph(
        user,
        [f"{a}put", ["n"], {"key": "made", "value": {"text": "cat"}}],
        [f"{a}search", ["n"], {"query": "dog", "limit": 1}],
        [f"{a}search", ["n"], {"query": "soup", "limit": 1}],
    )
    assert (pets, food) == ([["made", pytest.approx(1)]], [["routed", pytest.approx(1)]])
    assert await keys(store, query="dog") == ["made", "routed"]


@pytest.mark.parametrize(("text", "cause"), [("outage", "embedding service is down"), ("@1 2", "`dims` is 4")])
async def test_an_item_that_cannot_be_embedded_is_refused_with_the_cause(store, user, text, cause):
    with pytest.raises(Refusal, match=cause):
        await store.put_item(["n"], "k", {"text": text})
    run_id = user.start({"calls": [["aput", ["n"], {"key": "k", "value": {"text": text}}]]}, "librarian")
    assert cause in user.reach(run_id, "failed")["error"]["message"]
    assert await keys(store) == []


async def test_a_replay_searches_its_own_copy(store, user, admin):
    search = ["asearch", ["n"], {"query": "dog"}]
    put = ["aput", ["n"], {"key": "k", "value": {"text": "cat"}}]
    run = user.finish({"calls": [search, put, search]}, "librarian")
    await store.put_item(["n"], "k", {"text": "soup"})
    replay = admin.post(f"/runs/{run['run_id']}/replay", headers={"Idempotency-Key": fresh("key")}).json()
    [[_, before]], _, [[_, after]] = admin.reach(replay["run_id"], "succeeded")["output"]["results"]
    assert before < 0.01 < 0.99 < after
    assert (await store.search_items(["n"], query="dog"))[0].score < 0.01


async def test_among_many_vectors_of_many_orgs_a_page_is_full_and_has_only_the_orgs_own(stack, store, org):
    """Enough for the index to be used. The neighbour's items are all nearer to the query."""
    await store.put_item(["n"], "first", {})
    rng, neighbour = random.Random(1), fresh("org")
    points = [[rng.uniform(-1, 1) for _ in range(4)] for _ in range(4100)]
    rows = [(org, n, point) for n, point in enumerate(points)]
    rows += [(neighbour, n, [1, rng.random() / 100, rng.random() / 100, 0]) for n in range(500)]
    stack.sql(
        """
        WITH given AS (SELECT * FROM unnest($1::text[], $2::int[], $3::text[]) AS given (org_id, n, embedding)),
        items AS (
            INSERT INTO run_api.store_items
            SELECT org_id, 'n.', n, '', json_build_object('n', n), now(), now() FROM given
        ) INSERT INTO run_api.store_vectors SELECT org_id, 'n.', n, '', 0, embedding::real[] FROM given
        """,
        *zip(*((who, n, "{" + str(point)[1:-1] + "}") for who, n, point in rows), strict=True),
    )
    exact = [str(n) for n in sorted(range(len(points)), key=lambda n: -points[n][0] / math.hypot(*points[n]))]
    assert await keys(store, query="@1 0 0 0") == exact[:10]
    assert await keys(store, query="@1 0 0 0", filter={"n": int(exact[-1])}) == exact[-1:]
    scans = "SELECT idx_scan FROM pg_stat_all_indexes WHERE indexrelname = 'store_vectors_of_4'"
    until(lambda: stack.sql(scans)[0]["idx_scan"])


async def test_an_item_expires_unless_it_is_read_and_is_then_swept(stack, store, user, org):
    for key in ("got", "searched", "peeked", "ignored"):
        await store.put_item(["n", key], key, {"text": "cat"})
    await store.put_item(["n"], "longer", {}, ttl_seconds=7200)
    await store.put_item(["n"], "for ever", {}, ttl_seconds=0)
    age(stack, org, 40)
    await store.get_item(["n", "got"], "got")
    await store.search_items(["n", "searched"], query="dog")
    await store.get_item(["n", "peeked"], "peeked", refresh_ttl=False)
    age(stack, org, 40)
    assert await store.get_item(["n", "ignored"], "ignored") is None
    assert set(await keys(store, query="dog", refresh_ttl=False)) == {"got", "searched", "longer", "for ever"}
    assert await store.list_namespaces() == [("n",), ("n", "got"), ("n", "searched")]
    until(lambda: len(stack.sql("SELECT FROM run_api.store_items WHERE org_id = $1", org)) == 4)
    assert len(stack.sql("SELECT FROM run_api.store_vectors WHERE org_id = $1", org)) == 2


async def test_a_graphs_items_have_the_projects_time_to_live_or_their_own(stack, store, user, org):
    ttls = {"default": {}, "read": {}, "longer": {"ttl": 120}, "for ever": {"ttl": None}}
    in_graph(user, *(["aput", ["n"], {"key": key, "value": {"a": 1}, **ttl}] for key, ttl in ttls.items()))
    age(stack, org, 40)
    in_graph(user, ["aget", ["n"], {"key": "read"}], ["asearch", ["n"], {"refresh_ttl": False}])
    age(stack, org, 40)
    assert set(await keys(store)) == {"read", "longer", "for ever"}


async def test_only_an_admin_of_the_org_reaches_its_items(stack, store, org):
    await store.put_item(["n"], "k", {"text": "cat"})
    item = {"namespace": ["n"], "key": "k"}
    requests = [
        ("PUT", "/store/items", {"json": {**item, "value": {}}}),
        ("DELETE", "/store/items", {"params": item}),
        ("GET", "/store/items", {"params": item}),
        ("POST", "/store/search", {"json": {"query": "cat"}}),
        ("GET", "/store/namespaces", {}),
    ]
    colleague, stranger = (
        stack.caller(org, "user", "approver", "auditor", "operator"),
        stack.caller(fresh("o"), "admin"),
    )
    for method, path, options in requests:
        assert colleague.request(method, path, **options).status_code == 403
        reply = stranger.request(method, path, **options).json()
        assert reply.get("item") is None and not reply.get("items") and not reply.get("namespaces")
    assert (await store.get_item(["n"], "k")).value == {"text": "cat"}


async def test_without_a_worker_only_what_needs_one_is_refused(stack, store, admin):
    [assistant] = admin.post("/assistants/search", {"agent": "toned"}).json()["assistants"]
    with stack.down("worker"):
        await store.put_item(["n"], "k", {"text": "cat"}, index=False)
        assert await keys(store) == ["k"]
        assert admin.post("/assistants", {"agent": "toned"}).status_code == 201
        for attempt in (store.put_item(["n"], "k", {"text": "dog"}), store.search_items(query="dog")):
            with pytest.raises(Refusal, match="embedding needs a worker, and none is running") as refusal:
                await attempt
            assert refusal.value.code is Code.UNAVAILABLE
        assert "needs a worker" in admin.get(f"/assistants/{assistant['assistant_id']}/graph").json()["detail"]


async def test_a_server_that_cannot_have_pgvector_says_so_and_serves_the_rest(stack, store):
    """An owner that may not install extensions, as on a managed server, meets the same refusal as a missing one."""
    owner = fresh("owner").replace("-", "_")
    for statement in (
        "DROP EXTENSION IF EXISTS vector CASCADE",
        f"CREATE ROLE {owner}",
        f"ALTER FUNCTION run_api.prepare_store_index OWNER TO {owner}",
    ):
        stack.sql(statement)
    try:
        stack.restart("run-api")
        until(lambda: "needs PostgreSQL's extension pgvector" in stack.log("run-api"))
        async with Client(stack.address(), stack.caller(fresh("org"), "admin").token) as client:
            await client.put_item(["n"], "k", {"text": "cat"}, index=False)
            with pytest.raises(Refusal, match="needs PostgreSQL's extension pgvector") as refusal:
                await client.search_items(query="cat")
            assert (refusal.value.code, await keys(client)) == (Code.NOT_CONFIGURED, ["k"])
    finally:
        stack.sql("ALTER FUNCTION run_api.prepare_store_index OWNER TO postgres")
        until(lambda: stack.sql("SELECT FROM pg_extension WHERE extname = 'vector'"))


async def test_an_applied_index_holds_from_the_next_put_on(stack, store):
    [(applied,)] = stack.sql("SELECT settings FROM manifest.project_settings")
    replace = "UPDATE manifest.project_settings SET settings = $1"
    stack.sql(replace, ProjectSettings(sweep_seconds=1).SerializeToString())
    try:
        await store.put_item(["n"], "before", {"text": "cat"})
    finally:
        stack.sql(replace, applied)
    await store.put_item(["n"], "after", {"text": "cat"})
    found = await store.search_items(query="dog")
    assert [(item.key, item.score is None) for item in found] == [("after", False), ("before", True)]
