-- The bill: one row for each model call that has ended, however it ended. NULL is unknown, which is not zero.
CREATE TABLE usage_records (
    org_id            text NOT NULL,
    run_id            uuid NOT NULL,
    model_call_id     uuid NOT NULL,
    prompt_tokens     integer,
    completion_tokens integer,
    cached_tokens     integer,
    at                timestamptz NOT NULL,
    is_replay         boolean NOT NULL,
    agent             text NOT NULL,
    model             text NOT NULL,
    cost_usd          numeric CHECK (cost_usd >= 0 AND cost_usd < 'Infinity'),
    price             json,
    PRIMARY KEY (org_id, run_id, model_call_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE INDEX usage_by_time ON usage_records (org_id, at) WHERE at IS NOT NULL;

-- The bill's running total, so that a budget is checked without adding up the month. It is spread over shards, or every
-- commit of an org would wait for the one before it.
CREATE TABLE monthly_costs (
    org_id   text NOT NULL,
    month    timestamptz NOT NULL,
    shard    integer NOT NULL,
    cost_usd numeric NOT NULL,
    PRIMARY KEY (org_id, month, shard)
) WITH (fillfactor = 50);

CREATE FUNCTION add_to_monthly_costs() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO monthly_costs
    SELECT org_id, date_trunc('month', at, 'UTC'), pg_backend_pid() % 61, sum(cost_usd)
    FROM added WHERE cost_usd > 0 GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (org_id, month, shard) DO UPDATE SET cost_usd = monthly_costs.cost_usd + excluded.cost_usd;
    RETURN NULL;
END $$;

CREATE TRIGGER keep_monthly_costs AFTER INSERT ON usage_records REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION add_to_monthly_costs();

-- NULL is unlimited, and so is an org with no row.
CREATE TABLE quotas (
    org_id           text PRIMARY KEY,
    max_running      integer CHECK (max_running >= 0),
    max_queued       integer CHECK (max_queued >= 0),
    monthly_cost_usd numeric CHECK (monthly_cost_usd >= 0)
);

GRANT SELECT, INSERT ON usage_records TO :"role";
GRANT SELECT, INSERT, UPDATE ON monthly_costs, quotas TO :"role";
