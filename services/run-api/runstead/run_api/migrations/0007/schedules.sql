-- A request for a run, and the times at which to make it. A firing locks the row, creates the run and moves
-- `next_fire_at` on, all in one transaction, so no restart and no second replica can repeat or lose it.
CREATE TABLE schedules (
    org_id       text NOT NULL,
    name         text COLLATE "C" NOT NULL,
    cron         text NOT NULL,
    timezone     text NOT NULL,
    enabled      boolean NOT NULL,
    end_time     timestamptz,
    overlap      text NOT NULL,
    request      bytea NOT NULL, -- a CreateRunRequest without its idempotency key
    run_as       text NOT NULL,
    roles        text[] NOT NULL,
    created_at   timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,

    next_fire_at timestamptz,
    last_due_at  timestamptz,
    last_outcome text,
    last_reason  text,
    last_run_id  uuid,

    PRIMARY KEY (org_id, name),
    CONSTRAINT overlap_is_known CHECK (overlap IN ('allow', 'skip')),
    CONSTRAINT fires_only_while_enabled CHECK (next_fire_at IS NULL OR (enabled AND next_fire_at <= end_time IS NOT FALSE))
);

CREATE INDEX schedules_due ON schedules (next_fire_at) WHERE next_fire_at IS NOT NULL;

GRANT SELECT, INSERT, UPDATE, DELETE ON schedules TO :"role";
