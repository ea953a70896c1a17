-- A thread can exist before its first run. Until then its `last_run_id` is its own key, and its `agent` may be empty.
ALTER TABLE threads
    ADD COLUMN metadata    jsonb,
    ADD COLUMN changed_at  timestamptz, -- by anything but a run
    -- How many of retention's two stages have dealt with it since `changed_at`.
    ADD COLUMN stages_swept integer,
    ADD COLUMN ttl         interval,
    ADD COLUMN expires_at  timestamptz, -- also of a deleted thread that has yet to be erased
    ADD COLUMN visibility  text CHECK (visibility IN ('unlisted', 'deleted')),
    -- NULL while its history is one line. After that, the keys of the threads that it was copied from, if any, with
    -- the first original first.
    ADD COLUMN branched_from json;

CREATE INDEX threads_by_creator ON threads (org_id, created_by, thread_key) WHERE created_by IS NOT NULL;
CREATE INDEX threads_to_sweep ON threads (stages_swept, changed_at) WHERE changed_at IS NOT NULL;
CREATE INDEX threads_by_expiry ON threads (expires_at) WHERE expires_at IS NOT NULL;
-- Without this, finding a thread's current run would read all its earlier ones.
CREATE INDEX unfinished_runs_by_thread ON agent_runs (org_id, thread_key, run_id)
    WHERE finished_at IS NULL AND thread_key IS NOT NULL;

-- The part of a run that one request started. A run has no rows here, or one for each of its segments.
CREATE TABLE run_segments (
    org_id           text NOT NULL,
    run_id           uuid NOT NULL,
    after_sequence   integer NOT NULL, -- 0 for the first
    segment_id       uuid NOT NULL,
    earlier_attempts integer NOT NULL,
    created_at       timestamptz NOT NULL,
    plan             bytea, -- a SegmentPlan of segment.proto
    context          json,  -- these two are NULL where they are the run's own
    metadata         json,
    from_checkpoint  text COLLATE "C", -- of the run's own graph, if the run starts a branch there
    abandons_pause   boolean NOT NULL,
    ending           text CHECK (ending IN ('paused', 'roll_back')), -- what a cancel found, or is to do
    is_hidden        boolean NOT NULL,
    PRIMARY KEY (org_id, run_id, after_sequence),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE UNIQUE INDEX one_segment_per_id ON run_segments (org_id, segment_id) WHERE segment_id IS NOT NULL;

GRANT SELECT, INSERT, UPDATE ON run_segments TO :"role";

-- Whether the run's newest segment has saved any state. Its command must then not be applied again.
ALTER TABLE run_counters ADD COLUMN has_saved boolean NOT NULL DEFAULT false;

ALTER TABLE checkpoints
    ADD COLUMN snapshot bytea, -- see checkpoint.proto
    ADD COLUMN has_tasks boolean;

-- Repeated from the place, for the later runs of its thread.
ALTER TABLE call_places
    ADD COLUMN thread_key    uuid,
    ADD COLUMN tool          text,
    ADD COLUMN args_digest   bytea,
    ADD COLUMN ordinal       integer,
    ADD COLUMN checkpoint_id text COLLATE "C";

CREATE INDEX places_by_thread ON call_places (org_id, thread_key, tool) WHERE thread_key IS NOT NULL;
