-- A thread's state; checkpoint.proto describes the bodies. `run_id` is the run that wrote the row.

CREATE TABLE contents (
    org_id     text NOT NULL,
    thread_key uuid NOT NULL,
    run_id     uuid NOT NULL,
    number     bigint NOT NULL,
    body       bytea NOT NULL,
    PRIMARY KEY (org_id, thread_key, number),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

CREATE TABLE checkpoints (
    org_id        text NOT NULL,
    thread_key    uuid NOT NULL,
    run_id        uuid NOT NULL,
    attempt       integer NOT NULL,
    created_at    timestamptz NOT NULL,
    namespace     text COLLATE "C" NOT NULL,
    checkpoint_id text COLLATE "C" NOT NULL,
    parent_id     text,
    body          bytea NOT NULL,
    PRIMARY KEY (org_id, thread_key, namespace, checkpoint_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

-- A write can arrive before its checkpoint, so it has no foreign key to it.
CREATE TABLE checkpoint_writes (
    org_id        text NOT NULL,
    thread_key    uuid NOT NULL,
    run_id        uuid NOT NULL,
    namespace     text COLLATE "C" NOT NULL,
    checkpoint_id text COLLATE "C" NOT NULL,
    task_id       text COLLATE "C" NOT NULL,
    index         integer NOT NULL,
    body          bytea NOT NULL,
    PRIMARY KEY (org_id, thread_key, namespace, checkpoint_id, task_id, index),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

GRANT SELECT, INSERT, UPDATE, DELETE ON contents, checkpoints, checkpoint_writes TO :"role";
