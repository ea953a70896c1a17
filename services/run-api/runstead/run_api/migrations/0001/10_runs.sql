-- A tour of the ledger.
--
-- `agent_runs` says where a run is, and `run_events` how it got there; they change in one transaction. A run belongs to
-- a thread, which holds the graph's state in `checkpoints` and `contents`. A run that may start is in `run_queue`; one
-- that is running is in `leases`; and each lease leaves a row in `attempts`. What the graph did is in `agent_steps`,
-- `model_calls` and `tool_calls`, and what it cost in `usage_records`. `effects` is the book of calls that change the
-- world, `decisions` that of questions to people, and `outbox` what the audit log has yet to confirm.
--
-- Whoever changes a run first locks its row and its thread's. `org_id` leads every key. Users' JSON has the type
-- `json`, which keeps numbers as they were written. Every table gets forced row-level security.
--
-- Many indexes have a predicate that always holds. To the planner, on a young table, any index that starts with `org_id`
-- looks as good as the right one; the predicate keeps it for queries that filter on its own column.

CREATE TABLE threads (
    org_id      text NOT NULL,
    thread_key  uuid NOT NULL, -- the id of its first run
    last_run_id uuid NOT NULL,
    thread_id   text NOT NULL, -- the caller's name for it
    agent       text NOT NULL,
    created_by  text NOT NULL,
    PRIMARY KEY (org_id, thread_key)
);

CREATE UNIQUE INDEX one_thread_per_id ON threads (org_id, thread_id) WHERE thread_id IS NOT NULL;

CREATE TABLE agent_runs (
    org_id               text NOT NULL,
    run_id               uuid NOT NULL, -- UUIDv7 on the database's clock: the order of ids is the order of creation
    status               text NOT NULL DEFAULT 'queued',

    -- The request.
    idempotency_key      text NOT NULL,
    request_digest       bytea NOT NULL,
    agent                text NOT NULL,
    thread_id            text NOT NULL,
    thread_key           uuid NOT NULL,
    created_by           text NOT NULL,
    roles                json NOT NULL,
    input                json,
    context              json,
    metadata             json,
    model                text,
    tool_approval_mode   text,
    replay_of            uuid,
    traceparent          text,

    -- The assets, recorded once by the first worker that gets that far.
    manifest             jsonb,
    manifest_fingerprint varchar(64),
    manifest_recorded_at timestamptz,
    agent_version        integer,
    agent_is_shared      boolean,
    max_crashes          integer NOT NULL DEFAULT 5,
    timeout_seconds      double precision,

    -- Progress.
    attempt              integer NOT NULL DEFAULT 0,
    running_seconds      double precision NOT NULL DEFAULT 0,
    has_asked            boolean NOT NULL DEFAULT false, -- whether it has any row in `decisions`
    cancel_requested     boolean NOT NULL DEFAULT false,

    -- The result.
    output               json,
    error_code           text,
    error_message        text,

    created_at           timestamptz NOT NULL,
    started_at           timestamptz,
    finished_at          timestamptz,
    erased_at            timestamptz,

    PRIMARY KEY (org_id, run_id),
    FOREIGN KEY (org_id, thread_key) REFERENCES threads,
    CONSTRAINT status_is_known CHECK (
        status IN ('queued', 'running', 'waiting_for_user', 'succeeded', 'failed', 'cancelled')
    ),
    CONSTRAINT final_status_has_finish_time CHECK (
        (status IN ('succeeded', 'failed', 'cancelled')) = (finished_at IS NOT NULL)
    ),
    CONSTRAINT failure_has_code CHECK ((status = 'failed') = (error_code IS NOT NULL)),
    CONSTRAINT cancel_leaves_nothing_at_rest CHECK (NOT (cancel_requested AND status IN ('queued', 'waiting_for_user'))),
    CONSTRAINT manifest_is_whole CHECK (num_nulls(manifest, manifest_fingerprint, manifest_recorded_at) IN (0, 3))
);

CREATE UNIQUE INDEX one_run_per_key ON agent_runs (org_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE UNIQUE INDEX one_started_run_per_thread ON agent_runs (org_id, thread_key)
    WHERE started_at IS NOT NULL AND finished_at IS NULL;

CREATE INDEX runs_by_thread ON agent_runs (org_id, thread_key, run_id) WHERE thread_key IS NOT NULL;
CREATE INDEX runs_by_status ON agent_runs (org_id, status, run_id) WHERE status IS NOT NULL;
CREATE INDEX runs_by_agent ON agent_runs (org_id, agent, run_id) WHERE agent IS NOT NULL;
CREATE INDEX runs_by_creator ON agent_runs (org_id, created_by, run_id) WHERE created_by IS NOT NULL;
CREATE INDEX runs_by_fingerprint ON agent_runs (org_id, manifest_fingerprint, run_id)
    WHERE manifest_fingerprint IS NOT NULL;
CREATE INDEX runs_by_original ON agent_runs (org_id, replay_of, run_id) WHERE replay_of IS NOT NULL;

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = format('the change breaks the rule %s', TG_NAME), CONSTRAINT = TG_NAME;
END $$;

CREATE TRIGGER status_follows_transitions BEFORE UPDATE ON agent_runs FOR EACH ROW
    WHEN (old.status <> new.status AND NOT CASE old.status
        WHEN 'queued' THEN new.status IN ('running', 'cancelled', 'failed')
        WHEN 'running' THEN new.status IN ('waiting_for_user', 'queued', 'succeeded', 'failed', 'cancelled')
        WHEN 'waiting_for_user' THEN new.status IN ('queued', 'cancelled', 'failed')
        ELSE false
    END)
    EXECUTE FUNCTION refuse_change();

CREATE TRIGGER manifest_is_written_once BEFORE UPDATE ON agent_runs FOR EACH ROW
    WHEN (old.manifest_fingerprint <> new.manifest_fingerprint)
    EXECUTE FUNCTION refuse_change();

-- What changes with nearly every commit. PostgreSQL copies a row to change it, and a run's own row is wide.
CREATE TABLE run_counters (
    org_id            text NOT NULL,
    run_id            uuid NOT NULL,
    last_sequence     integer NOT NULL DEFAULT 1,
    last_commit       integer NOT NULL DEFAULT 0, -- of this attempt; makes a repeated commit harmless
    crashes           integer NOT NULL DEFAULT 0, -- since the last new checkpoint
    effects_in_flight integer NOT NULL DEFAULT 0,
    PRIMARY KEY (org_id, run_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
) WITH (fillfactor = 40);

CREATE TABLE run_events (
    org_id   text NOT NULL,
    run_id   uuid NOT NULL,
    sequence integer NOT NULL,
    at       timestamptz NOT NULL,
    type     text NOT NULL,
    data     bytea NOT NULL, -- the type's message in event.proto
    PRIMARY KEY (org_id, run_id, sequence),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

GRANT SELECT, INSERT, UPDATE ON threads, agent_runs, run_counters TO :"role";
GRANT SELECT, INSERT ON run_events TO :"role";
