-- `audit_logs` holds one hash chain for each org, and one for the org `*`. It only grows. `chains` says where each
-- chain ends, and its row is the lock that writers take turns on.

CREATE TABLE audit_logs (
    -- Fixed-width columns come first, so that no byte goes to padding.
    sequence             bigint NOT NULL CHECK (sequence > 0),
    at                   timestamptz NOT NULL CHECK (at >= '1970-01-01 UTC' AND at < '9999-01-01 UTC'),
    action_id            uuid NOT NULL,
    run_id               uuid,
    org_id               text NOT NULL,
    source               text NOT NULL,
    actor                text NOT NULL,
    action               text NOT NULL,
    manifest_fingerprint bytea,
    hash                 bytea NOT NULL,  -- covers the hash before it, which is therefore not stored again
    details              text NOT NULL,   -- JSON, exactly as it was hashed
    PRIMARY KEY (org_id, sequence),
    CONSTRAINT recorded_once UNIQUE (org_id, source, action_id)
);
CREATE INDEX audit_logs_by_run ON audit_logs (org_id, run_id) WHERE run_id IS NOT NULL;

CREATE TABLE chains (
    org_id text PRIMARY KEY,
    length bigint NOT NULL DEFAULT 0,
    head   bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 50);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit log is append-only' USING ERRCODE = 'insufficient_privilege';
END
$$;

-- Grants hold the service back. This also stops the table's owner from making a mistake.
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit_logs
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();

GRANT SELECT, INSERT ON audit_logs TO :"role";
GRANT SELECT, INSERT, UPDATE ON chains TO :"role";
