-- An item with a time to live is hidden from `expires_at` on, and a sweep then deletes it.
ALTER TABLE store_items ADD COLUMN ttl_seconds double precision, ADD COLUMN expires_at timestamptz;

CREATE INDEX store_items_by_expiry ON store_items (expires_at) WHERE expires_at IS NOT NULL AND replay_id = '';

-- One embedding for each indexed text of an item. They are plain arrays, so that the schema is the same with and without
-- pgvector. Only the two functions below use the extension, in statements that they put together when they are called.
CREATE TABLE store_vectors (
    org_id    text NOT NULL,
    namespace text COLLATE "C" NOT NULL,
    key       text COLLATE "C" NOT NULL,
    replay_id text COLLATE "C" NOT NULL,
    place     integer NOT NULL,
    embedding real[] NOT NULL,
    PRIMARY KEY (org_id, namespace, key, replay_id, place),
    FOREIGN KEY (org_id, namespace, key, replay_id) REFERENCES store_items ON DELETE CASCADE
);

ALTER TABLE store_vectors ALTER embedding SET STORAGE EXTERNAL; -- they do not compress

GRANT SELECT, INSERT, DELETE ON store_vectors TO :"role";

-- Installs pgvector, and makes the index for vectors of one length. Returns why it cannot, or NULL.
--
-- Only the project says whether these are wanted, and migrations never see the project. So run-api calls this before it
-- stores or seeks its first vector, and it runs as the tables' owner.
CREATE FUNCTION prepare_store_index(dims integer) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = run_api, pg_temp AS $$
DECLARE
    home regnamespace;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('runstead.store_index'));
    CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;
    SELECT extnamespace INTO home FROM pg_extension WHERE extname = 'vector';
    -- HNSW came with pgvector 0.5, and takes 2,000 dimensions. Without it, every search is exact.
    IF dims <= 2000 AND EXISTS (SELECT FROM pg_am WHERE amname = 'hnsw')
        AND to_regclass('store_vectors_of_' || dims) IS NULL
    THEN
        EXECUTE format(
            'CREATE INDEX store_vectors_of_%1$s ON store_vectors
             USING hnsw ((embedding::%2$s.vector(%1$s)) %2$s.vector_cosine_ops) WHERE cardinality(embedding) = %1$s',
            dims, home);
    END IF;
    RETURN NULL;
EXCEPTION WHEN feature_not_supported OR undefined_file OR insufficient_privilege THEN
    RETURN SQLERRM;
END $$;

REVOKE EXECUTE ON FUNCTION prepare_store_index FROM PUBLIC;
GRANT EXECUTE ON FUNCTION prepare_store_index TO :"role";

-- The cosine similarity to `sought` of an org's vectors in a range of namespaces: of all of them, or of at most
-- `nearest` that the index finds. With sorting off, the planner takes that index whenever there is one.
CREATE FUNCTION score_store_vectors(org text, low text, high text, sought real[], nearest integer)
RETURNS TABLE (namespace text, key text, replay_id text, score double precision)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    home regnamespace;
    release integer[];
    distance text;
BEGIN
    SELECT extnamespace, string_to_array(extversion, '.') INTO home, release FROM pg_extension WHERE extname = 'vector';
    distance := format('embedding::%2$s.vector(%1$s) OPERATOR(%2$s.<=>) $4::%2$s.vector', cardinality(sought), home);
    -- All orgs share the index, and what it finds is filtered afterwards. From 0.8 on it can go on until it has enough.
    -- Before that, it has only one try.
    IF nearest IS NOT NULL AND release >= '{0, 8}' THEN
        PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true),
                set_config('hnsw.scan_mem_multiplier', '8', true),
                set_config('hnsw.ef_search', least(2 * nearest, 1000)::text, true);
    ELSIF nearest IS NOT NULL THEN
        PERFORM set_config('hnsw.ef_search', least(5 * nearest, 1000)::text, true);
    END IF;
    RETURN QUERY EXECUTE format(
        'SELECT namespace, key, replay_id, coalesce(1 - nullif(%1$s, ''NaN''), 0) FROM store_vectors
         WHERE org_id = $1 AND namespace >= $2 AND namespace < $3 AND cardinality(embedding) = %2$s %3$s',
        distance, cardinality(sought), 'ORDER BY ' || distance || ' LIMIT ' || nearest)
    USING org, low, high, sought;
END $$;
