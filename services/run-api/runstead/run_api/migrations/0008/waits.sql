-- A row of `decisions` is anything that a run is parked on. A person settles a *question*: an approval, an unknown
-- effect or an input. The clock or a signal ends the other kinds. Any of them may have a deadline, in `expires_at`.
ALTER TABLE decisions
    ADD COLUMN name               text,    -- of the signal
    ADD COLUMN step               integer, -- of the run's own graph, for a wait that the graph opened
    ADD COLUMN is_for_approver    boolean, -- for an input
    ADD COLUMN args_schema_json   json,    -- for an approval: what changed arguments must fit,
    ADD COLUMN approved_args_json json,    -- and those that the approver gave
    DROP CONSTRAINT decisions_kind_check,
    DROP CONSTRAINT decision_fits_kind,
    ADD CONSTRAINT decision_fits_kind CHECK (CASE kind
        WHEN 'approval' THEN decision IN ('approve', 'reject')
        WHEN 'unknown_effect' THEN decision IN ('happened', 'not_happened')
        WHEN 'input' THEN decision = 'answer'
        WHEN 'timer' THEN decision = 'elapsed'
        WHEN 'signal' THEN decision IN ('received', 'timed_out')
        ELSE false
    END) NOT VALID; -- the rules that it replaces were stricter

-- Millions of runs may be asleep, so nothing that looks for questions may have to pass over their rows.
DROP INDEX decisions_open;
CREATE INDEX decisions_open ON decisions (org_id, run_id, created_at, pending_id)
    WHERE closed_at IS NULL AND kind IN ('approval', 'unknown_effect', 'input');
CREATE INDEX waits_open ON decisions (org_id, run_id, created_at, pending_id)
    WHERE closed_at IS NULL AND kind NOT IN ('approval', 'unknown_effect', 'input');
CREATE INDEX waits_by_signal ON decisions (org_id, name, created_at) WHERE closed_at IS NULL AND name IS NOT NULL;
-- The last condition always holds. It keeps a search over all orgs to `decisions_by_expiry`.
CREATE INDEX deadlines_by_org ON decisions (org_id, expires_at)
    WHERE closed_at IS NULL AND expires_at IS NOT NULL AND org_id <> '';

CREATE OR REPLACE FUNCTION count_open_questions() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    sign integer := TG_ARGV[0];
    run record;
BEGIN
    FOR run IN
        SELECT org_id, run_id, count(*) AS questions FROM changed
        WHERE closed_at IS NULL AND kind IN ('approval', 'unknown_effect', 'input') GROUP BY 1, 2
    LOOP
        UPDATE run_counters SET open_questions = open_questions + sign * run.questions
        WHERE org_id = run.org_id AND run_id = run.run_id;
    END LOOP;
    RETURN NULL;
END $$;

-- A parked run is `queued`, since clients know no other status for it, but has no row in `run_queue`.
ALTER TABLE agent_runs ADD COLUMN is_parked boolean NOT NULL DEFAULT false;
-- `IS TRUE` keeps the count of an org's backlog from using `runs_by_status`, which has the parked runs too.
CREATE INDEX runs_in_backlog ON agent_runs (org_id) WHERE (status = 'queued' AND NOT is_parked) IS TRUE;

-- Whoever adds a signal or a wait for one first takes an advisory lock on its name. So a kept signal and an open wait
-- of one name never miss each other.
CREATE TABLE signals (
    org_id          text NOT NULL,
    signal_id       uuid NOT NULL, -- UUIDv7, like a run's id
    idempotency_key text NOT NULL,
    request_digest  bytea NOT NULL,
    name            text NOT NULL,
    sent_by         text NOT NULL,
    created_at      timestamptz NOT NULL,
    expires_at      timestamptz NOT NULL,
    status          text NOT NULL CHECK (status IN ('kept', 'delivered', 'expired')),
    value_json      json, -- a delivery moves it to the wait's row
    run_id          uuid,
    PRIMARY KEY (org_id, signal_id),
    CONSTRAINT only_kept_signal_has_value CHECK ((status = 'kept') = (value_json IS NOT NULL)),
    CONSTRAINT delivered_signal_has_run CHECK ((status = 'delivered') = (run_id IS NOT NULL))
);

CREATE UNIQUE INDEX one_signal_per_key ON signals (org_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX signals_by_name ON signals (org_id, name, signal_id) WHERE name IS NOT NULL;
CREATE INDEX signals_by_status ON signals (org_id, status, signal_id) WHERE status IS NOT NULL;
CREATE INDEX signals_kept ON signals (org_id, name, signal_id) WHERE value_json IS NOT NULL;
CREATE INDEX signals_by_expiry ON signals (expires_at) WHERE value_json IS NOT NULL;

GRANT SELECT, INSERT, UPDATE ON signals TO :"role";

-- The newest effect that was claimed to undo this one. If that has succeeded, this one's business key is free.
ALTER TABLE effects ADD COLUMN undo_run_id uuid, ADD COLUMN undo_call_id text;
