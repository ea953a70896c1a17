-- Set once a finished run has lost its delta text and, unless its thread is still in use, its checkpoints.
ALTER TABLE agent_runs ADD COLUMN is_trimmed boolean NOT NULL DEFAULT false;

CREATE INDEX runs_to_remove ON agent_runs (is_trimmed, finished_at) WHERE finished_at IS NOT NULL AND erased_at IS NULL;
CREATE INDEX store_items_by_replay ON store_items (org_id, replay_id) WHERE replay_id <> '';

-- Events are append-only for as long as their run lasts.
CREATE FUNCTION has_finished(org text, run uuid) RETURNS boolean LANGUAGE sql STABLE
    RETURN (SELECT finished_at IS NOT NULL FROM agent_runs WHERE (org_id, run_id) = (org, run));

CREATE POLICY trim_only_finished ON run_events AS RESTRICTIVE FOR UPDATE USING (has_finished(org_id, run_id));
CREATE POLICY erase_only_finished ON run_events AS RESTRICTIVE FOR DELETE USING (has_finished(org_id, run_id));

GRANT UPDATE (data), DELETE ON run_events TO :"role";
