-- `catalogue` lists what the project offers. `skill_versions` and `agent_versions` only grow: the service may not
-- change or delete their rows. `agents` points at the version that a new run gets. The org `*` owns what is shared.

CREATE TABLE catalogue (
    org_id       text NOT NULL CONSTRAINT catalogue_is_shared CHECK (org_id = '*'),
    resource     text NOT NULL,  -- such as `tools/refund_order`
    reserved_for text[],         -- NULL: open to every org
    PRIMARY KEY (org_id, resource)
);

CREATE TABLE skill_versions (
    org_id       text NOT NULL,
    name         text NOT NULL,
    version      integer NOT NULL CHECK (version > 0),
    content_hash text NOT NULL,
    description  text NOT NULL,
    files        text NOT NULL,  -- a JSON object of text by path
    created_by   text NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (org_id, name, version)
);

CREATE TABLE agent_versions (
    org_id     text NOT NULL,
    slug       text COLLATE "C" NOT NULL,
    version    integer NOT NULL CHECK (version > 0),
    definition text NOT NULL,    -- normalised JSON, so the same content is the same text
    declared   boolean NOT NULL,
    resources  text[] NOT NULL,  -- what it needs from the catalogue
    skills     jsonb NOT NULL,   -- the versions that it is bound to: name, version, shared, content_hash
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (org_id, slug, version)
);

CREATE TABLE agents (
    org_id       text NOT NULL,
    slug         text COLLATE "C" NOT NULL,
    version      integer NOT NULL,
    from_project boolean NOT NULL DEFAULT false,  -- withdrawn when the project no longer has it
    PRIMARY KEY (org_id, slug),
    FOREIGN KEY (org_id, slug, version) REFERENCES agent_versions
);

CREATE TABLE outbox (
    org_id     text NOT NULL,
    action_id  uuid NOT NULL,
    action     bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (org_id, action_id)
);
CREATE INDEX outbox_due ON outbox (due_at);

GRANT SELECT, INSERT ON skill_versions, agent_versions TO :"role";
GRANT SELECT, INSERT, UPDATE, DELETE ON catalogue, agents, outbox TO :"role";
