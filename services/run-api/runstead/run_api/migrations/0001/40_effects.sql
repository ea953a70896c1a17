-- A row is committed before its effect is called, and outlives its run.
--
--   in_flight -> succeeded
--             -> refused   (it surely did not happen, and the business key is free)
--             -> unknown -> succeeded
--                        -> cleared (a person says that it did not happen) -> in_flight | refused
CREATE TABLE effects (
    org_id          text NOT NULL,
    run_id          uuid NOT NULL,
    call_id         text NOT NULL,
    tool            text NOT NULL,
    key_digest      bytea,
    args_digest     bytea NOT NULL,
    args_json       json,
    idempotency_key uuid NOT NULL,
    approved_by     text,
    status          text NOT NULL CHECK (status IN ('in_flight', 'succeeded', 'refused', 'unknown', 'cleared')),
    tries           integer NOT NULL,
    -- The last try: the commit that claimed it, and the latest time at which the receiver could get it.
    attempt         integer NOT NULL,
    commit_number   integer NOT NULL,
    try_deadline    timestamptz NOT NULL,
    result_json     json,
    reason          text, -- why it is refused or unknown
    PRIMARY KEY (org_id, run_id, call_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

-- Lookups by key name the collation. Otherwise the planner, on a young table, searches the org's part of the primary key.
CREATE UNIQUE INDEX one_effect_per_key ON effects (org_id COLLATE "C", tool, key_digest)
    WHERE key_digest IS NOT NULL AND status <> 'refused';

CREATE TABLE decisions (
    org_id          text NOT NULL,
    run_id          uuid NOT NULL,
    pending_id      uuid NOT NULL DEFAULT gen_random_uuid(),
    kind            text NOT NULL CHECK (kind IN ('approval', 'unknown_effect', 'input')),
    subject         text NOT NULL, -- the call's id, or the key of the graph's question
    tool            text,
    args_json       json,
    args_digest     bytea,
    question_json   json,
    -- The unknown effect. It is another run's if this run only waits for its business key.
    effect_run_id   uuid,
    effect_call_id  text,
    idempotency_key uuid,
    created_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at      timestamptz,
    closed_at       timestamptz, -- with no decision: the run ended first
    decision        text,
    value_json      json,
    comment         text,
    decided_by      text,
    PRIMARY KEY (org_id, run_id, pending_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs,
    CONSTRAINT decision_fits_kind CHECK (CASE kind
        WHEN 'approval' THEN decision IN ('approve', 'reject')
        WHEN 'unknown_effect' THEN decision IN ('happened', 'not_happened')
        ELSE decision = 'answer'
    END),
    CONSTRAINT decision_has_author_and_time CHECK (decision IS NULL OR num_nulls(decided_by, closed_at) = 0)
);

-- An effect can become unknown again after a person has cleared it. Nothing else is asked twice.
CREATE UNIQUE INDEX ask_once ON decisions (org_id, run_id, kind, subject)
    WHERE kind <> 'unknown_effect' OR closed_at IS NULL;
CREATE INDEX decisions_open ON decisions (org_id, run_id) WHERE closed_at IS NULL;
CREATE INDEX decisions_by_effect ON decisions (org_id, effect_run_id) WHERE closed_at IS NULL AND effect_run_id IS NOT NULL;
CREATE INDEX decisions_by_expiry ON decisions (expires_at) WHERE closed_at IS NULL AND expires_at IS NOT NULL;

GRANT SELECT, INSERT, UPDATE ON effects, decisions TO :"role";
