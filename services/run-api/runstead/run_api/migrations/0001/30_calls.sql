-- A `status` in these tables is a word of `CallStatus` in trace.proto.

CREATE TABLE agent_steps (
    org_id     text NOT NULL,
    run_id     uuid NOT NULL,
    step       integer NOT NULL,
    attempt    integer NOT NULL,
    latency_ms integer,
    started_at timestamptz NOT NULL,
    node       text NOT NULL,
    namespace  text NOT NULL,
    status     text NOT NULL,
    PRIMARY KEY (org_id, run_id, step),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE TABLE model_calls (
    org_id            text NOT NULL,
    run_id            uuid NOT NULL,
    model_call_id     uuid NOT NULL,
    attempt           integer NOT NULL,
    step              integer NOT NULL,
    prompt_tokens     integer,
    completion_tokens integer,
    latency_ms        integer,
    started_at        timestamptz NOT NULL,
    completion        bigint, -- a number in `contents`
    prompt            json NOT NULL, -- spans of them: [[1, 4], [7, 7]]
    tools_digest      bytea, -- names a row of `tool_sets`
    model             text NOT NULL,
    status            text NOT NULL,
    error             text,
    PRIMARY KEY (org_id, run_id, model_call_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

-- The tool definitions that models were offered. Most calls share a few.
CREATE TABLE tool_sets (
    org_id       text NOT NULL,
    tools_digest bytea NOT NULL,
    tools_json   json NOT NULL,
    PRIMARY KEY (org_id, tools_digest)
);

CREATE TABLE tool_calls (
    org_id          text NOT NULL,
    run_id          uuid NOT NULL,
    call_id         text NOT NULL,
    tool_call_id    text,
    attempt         integer NOT NULL,
    step            integer NOT NULL,
    latency_ms      integer,
    started_at      timestamptz NOT NULL,
    is_effect       boolean NOT NULL,
    name            text NOT NULL,
    status          text NOT NULL,
    args_json       json,
    result_json     json,
    idempotency_key text,
    error           text,
    PRIMARY KEY (org_id, run_id, call_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE INDEX tool_calls_by_name ON tool_calls (org_id, name, run_id) WHERE name IS NOT NULL;

GRANT SELECT, INSERT, UPDATE ON agent_steps, model_calls, tool_calls TO :"role";
GRANT SELECT, INSERT ON tool_sets TO :"role";
