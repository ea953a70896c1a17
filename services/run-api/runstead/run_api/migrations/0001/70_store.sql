-- LangGraph's store: what an org's graphs keep across threads.

CREATE TABLE store_items (
    org_id     text NOT NULL,
    namespace  text COLLATE "C" NOT NULL, -- each label with a period after it
    key        text COLLATE "C" NOT NULL,
    replay_id  text COLLATE "C" NOT NULL, -- empty for the org's item; else the replay for which this row replaces it
    value      json,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, namespace, key, replay_id),
    CONSTRAINT only_a_replay_marks_a_deletion CHECK (value IS NOT NULL OR replay_id <> '')
);

GRANT SELECT, INSERT, UPDATE, DELETE ON store_items TO :"role";
