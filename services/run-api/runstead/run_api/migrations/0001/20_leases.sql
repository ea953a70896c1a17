-- The outbox of work: queued runs whose turn in their thread has come.
CREATE TABLE run_queue (
    org_id     text NOT NULL,
    run_id     uuid NOT NULL,
    due_at     timestamptz NOT NULL,
    offer_id   uuid, -- set while a message for the run is, or should be, on NATS
    offered_at timestamptz,
    PRIMARY KEY (org_id, run_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX queue_not_offered ON run_queue (org_id, run_id) WHERE offer_id IS NULL;
CREATE INDEX queue_offered ON run_queue (org_id, offered_at) WHERE offer_id IS NOT NULL;

-- One row for each running run. It is narrow and `expires_at` has no index, so a heartbeat is cheap.
CREATE TABLE leases (
    org_id     text NOT NULL,
    run_id     uuid NOT NULL,
    attempt    integer NOT NULL,
    token      bytea NOT NULL,
    started_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, run_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE TABLE attempts (
    org_id               text NOT NULL,
    run_id               uuid NOT NULL,
    attempt              integer NOT NULL,
    worker               text NOT NULL,
    manifest_fingerprint varchar(64),
    code_revision        text,
    started_at           timestamptz NOT NULL,
    ended_at             timestamptz,
    outcome              text CHECK (outcome IN ('succeeded', 'failed', 'cancelled', 'paused', 'released', 'crashed')),
    PRIMARY KEY (org_id, run_id, attempt),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs,
    CONSTRAINT ended_attempt_has_outcome CHECK ((ended_at IS NULL) = (outcome IS NULL))
);

GRANT SELECT, INSERT, UPDATE, DELETE ON run_queue, leases TO :"role";
GRANT SELECT, INSERT, UPDATE ON attempts TO :"role";
