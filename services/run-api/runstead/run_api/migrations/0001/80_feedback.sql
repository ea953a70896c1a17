-- What people thought of a run. An approver's rejection is feedback too, and is read from `decisions`.
CREATE TABLE feedback (
    org_id     text NOT NULL,
    run_id     uuid NOT NULL,
    created_at timestamptz NOT NULL,
    created_by text NOT NULL,
    is_newest  boolean NOT NULL DEFAULT true, -- of this person's on this run; only that counts
    score      double precision NOT NULL CHECK (score BETWEEN 0 AND 1),
    labels     text[] NOT NULL,
    comment    text,
    correction text,
    PRIMARY KEY (org_id, run_id, created_at),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE INDEX decisions_rejected ON decisions (org_id, run_id) WHERE decision = 'reject';

GRANT SELECT, INSERT, UPDATE ON feedback TO :"role";
