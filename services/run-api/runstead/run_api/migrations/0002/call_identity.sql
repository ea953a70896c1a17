-- `args_digest` and `key_digest` are format 1's digests, taken of a value as it is displayed. They stay, so that rows and
-- workers of that format still meet those of later ones. The exact digests are NULL in rows that format 1 wrote.
ALTER TABLE decisions ADD COLUMN exact_args_digest bytea;
ALTER TABLE effects
    ADD COLUMN exact_args_digest bytea,
    ADD COLUMN exact_key_digest  bytea,
    ADD COLUMN generation        integer, -- how many effects had this business key before, and gave it up
    ADD CONSTRAINT exact_key_has_generation CHECK ((exact_key_digest IS NULL) = (generation IS NULL));

-- Only a key's newest generation can hold it, so of two transactions that find a key free, one must start again.
CREATE UNIQUE INDEX one_effect_per_generation ON effects (org_id COLLATE "C", tool, exact_key_digest, generation)
    WHERE exact_key_digest IS NOT NULL;

-- Which part of its graph each call of an effect belongs to. A later attempt reads these to recognise the calls.
CREATE TABLE call_places (
    org_id  text NOT NULL,
    run_id  uuid NOT NULL,
    call_id text NOT NULL,
    place   bytea NOT NULL, -- a CallPlace of effect.proto
    PRIMARY KEY (org_id, run_id, call_id),
    FOREIGN KEY (org_id, run_id) REFERENCES agent_runs
);

GRANT SELECT, INSERT, UPDATE ON call_places TO :"role";
