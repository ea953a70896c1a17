-- Sensitive actions that the audit log has not confirmed yet.
CREATE TABLE outbox (
    org_id     text NOT NULL,
    action_id  uuid NOT NULL,
    action     bytea NOT NULL, -- a SensitiveAction
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (org_id, action_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX outbox_due ON outbox (due_at);

GRANT SELECT, INSERT, UPDATE, DELETE ON outbox TO :"role";
