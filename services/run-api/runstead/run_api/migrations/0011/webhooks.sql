-- Where an org wants the events of its runs to be sent.
CREATE TABLE webhooks (
    org_id                text NOT NULL,
    name                  text COLLATE "C" NOT NULL,
    url                   text NOT NULL,
    events                text[] NOT NULL,
    secret                bytea NOT NULL,
    old_secret            bytea,
    old_secret_expires_at timestamptz,
    created_at            timestamptz NOT NULL,
    updated_at            timestamptz NOT NULL,
    PRIMARY KEY (org_id, name)
);

-- A URL that is told when this one run comes to rest.
ALTER TABLE agent_runs ADD COLUMN webhook text;

-- The webhooks' outbox and their log. A row is written in the transaction of its event, and only points at that event.
CREATE TABLE deliveries (
    org_id      text NOT NULL,
    delivery_id uuid NOT NULL, -- UUIDv7
    webhook     text COLLATE "C", -- NULL for the run's own URL
    receiver    text NOT NULL, -- those with the same receiver share a limit on requests in flight
    run_id      uuid NOT NULL,
    sequence    integer NOT NULL,
    event       text NOT NULL,
    created_at  timestamptz NOT NULL,

    status      text NOT NULL DEFAULT 'pending',
    due_at      timestamptz, -- of the next try; during a try, when that counts as lost
    try_id      uuid, -- of the try in flight
    tries_made  integer NOT NULL DEFAULT 0, -- since it was created or resent
    tries       bytea[] NOT NULL DEFAULT '{}', -- each a DeliveryTry
    ended_at    timestamptz,

    PRIMARY KEY (org_id, delivery_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs,
    CONSTRAINT status_is_known CHECK (status IN ('pending', 'delivered', 'failed')),
    CONSTRAINT pending_is_due CHECK ((status = 'pending') = (due_at IS NOT NULL)),
    CONSTRAINT only_pending_has_no_end CHECK ((status = 'pending') = (ended_at IS NULL))
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);

-- The search for due deliveries skips from one receiver to the next. With `org_id` first, the primary key would look as
-- good for that to the planner.
CREATE INDEX deliveries_pending ON deliveries (receiver, org_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_in_flight ON deliveries (org_id, receiver, due_at) WHERE try_id IS NOT NULL;
CREATE INDEX deliveries_due ON deliveries (due_at) WHERE status = 'pending';
CREATE INDEX deliveries_ended ON deliveries (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX deliveries_by_run ON deliveries (org_id, run_id, delivery_id) WHERE run_id IS NOT NULL;
CREATE INDEX deliveries_by_webhook ON deliveries (org_id, webhook, delivery_id) WHERE webhook IS NOT NULL;
CREATE INDEX deliveries_by_status ON deliveries (org_id, status, delivery_id) WHERE status IS NOT NULL;

GRANT SELECT, INSERT, UPDATE, DELETE ON webhooks, deliveries TO :"role";
