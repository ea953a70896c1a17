"""Semantic search in a table that many orgs share: how long it takes, and how much of an exact search it finds."""

import random
import statistics
import time
from collections.abc import Mapping

from bench.agents.words import DIMS, embed, word_vector
from bench.checks import require, say, until
from bench.contenders.runstead import Runstead
from bench.contenders.site import Database, Site
from bench.figures import Figure
from bench.sizes import Sizes

_TOPICS = 100
_WORDS_PER_TOPIC = 50
_SMALL_ORGS = 50
_QUERIES = 40
_FOUND = 10

_LOAD = """
    INSERT INTO run_api.store_items
    SELECT org_id, 'memories.', key, '', json_build_object('text', text, 'tenth', key::int % 10), now(), now()
    FROM texts;
    CREATE TEMPORARY TABLE embedded AS SELECT org_id, key, (
        SELECT sum(vector) FROM unnest(string_to_array(text, ' ')) AS word JOIN words USING (word)
    ) AS vector FROM texts ORDER BY random();
    DROP INDEX run_api.store_vectors_of_{dims};
    INSERT INTO run_api.store_vectors SELECT org_id, 'memories.', key, '', 0, vector::real[] FROM embedded;
    SET maintenance_work_mem = '1GB';
    SET max_parallel_maintenance_workers = 0;
    SELECT run_api.prepare_store_index({dims});
"""
_EXACT = f"""
    SELECT 1 - (vector <=> $2::real[]::vector) AS score FROM embedded
    WHERE org_id = $1 AND (NOT $3 OR key::int % 10 = 0) ORDER BY score DESC LIMIT {_FOUND}
"""


async def memories(site: Site, sizes: Sizes) -> list[Figure]:
    runstead = await Runstead.start(site, workers=1, project="memories.yaml")
    index = f"SELECT to_regclass('run_api.store_vectors_of_{DIMS}')"
    await until("pgvector's index", lambda: runstead.database.fetchval(index), within=60)
    counts = {"large": sizes.memories, "medium": sizes.memories // 10}
    counts |= {f"small-{number}": max(sizes.memories // 500, _FOUND) for number in range(_SMALL_ORGS)}
    say(f"storing and indexing {sum(counts.values()):,} items of {len(counts)} orgs")
    await _load(runstead.database, counts)
    figures = [Figure("Items in the table", sum(counts.values())), Figure("Orgs that share it", len(counts))]
    for org, filtered in ("large", False), ("large", True), ("medium", False), ("small-0", False):
        label = f"An org of {counts[org]:,} items{', with a filter that 1 in 10 match' if filtered else ''}"
        times, recalls = zip(*[await _search(runstead, org, filtered, seed) for seed in range(_QUERIES)], strict=True)
        figures += [
            Figure(f"{label}: p50", statistics.median(times), "ms", at_most=100),
            Figure(f"{label}: p95", statistics.quantiles(times, n=20)[-1], "ms"),
            Figure(f"{label}: recall of the nearest {_FOUND}", statistics.mean(recalls), at_least=0.9),
        ]
    runstead.require_no_restart()
    return figures


def _text(numbers: random.Random) -> str:
    """All orgs write about the same topics, so each one's items lie among the others'."""
    topic = numbers.randrange(_TOPICS)
    return " ".join([f"t{topic}"] * 2 + [f"t{topic}w{word}" for word in numbers.sample(range(_WORDS_PER_TOPIC), 6)])


async def _load(database: Database, counts: Mapping[str, int]) -> None:
    """In SQL, with the index built afterwards: as many puts would take far longer than the measurement."""
    numbers = random.Random(0)
    texts = [(org, str(key), _text(numbers)) for org, count in counts.items() for key in range(count)]
    words = {word for _, _, text in texts for word in text.split()}
    await database.execute("""
        CREATE TEMPORARY TABLE texts (org_id text, key text, text text);
        CREATE TEMPORARY TABLE words (word text PRIMARY KEY, vector vector)
    """)
    await database.copy_records_to_table("texts", records=texts)
    await database.executemany("INSERT INTO words VALUES ($1, $2::real[])", [(w, word_vector(w)) for w in words])
    await database.execute(_LOAD.format(dims=DIMS))
    await database.execute("VACUUM (ANALYZE) run_api.store_items, run_api.store_vectors")


async def _search(runstead: Runstead, org: str, filtered: bool, seed: int) -> tuple[float, float]:
    """The milliseconds of one search through the gateway, and the share of its items that an exact one would give."""
    text = _text(random.Random(f"{org} {filtered} {seed}"))
    request = {"prefix": ["memories"], "query": text, "filter": {"tenth": 0} if filtered else {}, "limit": _FOUND}
    began = time.perf_counter()
    items = (await runstead.post("/store/search", request, "admin", org))["items"]
    milliseconds = (time.perf_counter() - began) * 1000
    exact = await runstead.database.fetch(_EXACT, org, (await embed([text]))[0], filtered)
    require(len(items) == len(exact), f"a search gave {len(items)} items, and not {len(exact)}")
    # By score, since two items may be equally near.
    return milliseconds, sum(item["score"] >= exact[-1]["score"] - 1e-5 for item in items) / len(exact)
