-- Presets for runs of an agent. An agent's default assistant has no rows: it follows from the agent.

CREATE TABLE assistants (
    org_id       text NOT NULL,
    assistant_id uuid NOT NULL,
    version      integer NOT NULL, -- the current one, which need not be the newest
    created_by   text NOT NULL,
    created_at   timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,
    PRIMARY KEY (org_id, assistant_id)
);

CREATE TABLE assistant_versions (
    org_id       text NOT NULL,
    assistant_id uuid NOT NULL,
    version      integer NOT NULL CHECK (version > 0),
    agent        text NOT NULL,
    name         text NOT NULL,
    description  text,
    config       json NOT NULL,
    context      json NOT NULL,
    metadata     json NOT NULL,
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (org_id, assistant_id, version),
    FOREIGN KEY (org_id, assistant_id) REFERENCES assistants ON DELETE CASCADE
);

GRANT SELECT, INSERT, UPDATE, DELETE ON assistants TO :"role";
GRANT SELECT, INSERT ON assistant_versions TO :"role";
