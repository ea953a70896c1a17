-- A run may have thousands of open questions. They are read in pages, and none is counted or searched for by a scan.
ALTER TABLE run_counters ADD COLUMN open_questions integer NOT NULL DEFAULT 0;

DROP INDEX decisions_open, decisions_by_effect;
CREATE INDEX decisions_open ON decisions (org_id, run_id, created_at, pending_id) WHERE closed_at IS NULL;
CREATE INDEX decisions_by_effect ON decisions (org_id, effect_run_id, effect_call_id)
    WHERE closed_at IS NULL AND effect_run_id IS NOT NULL;

-- Triggers keep the count, so that it stays right beside replicas of a release that knows nothing of it.
CREATE FUNCTION count_open_questions() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    sign integer := TG_ARGV[0];
    run record;
BEGIN
    FOR run IN SELECT org_id, run_id, count(*) AS questions FROM changed WHERE closed_at IS NULL GROUP BY 1, 2 LOOP
        UPDATE run_counters SET open_questions = open_questions + sign * run.questions
        WHERE org_id = run.org_id AND run_id = run.run_id;
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER count_asked AFTER INSERT ON decisions REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_open_questions('1');
CREATE TRIGGER count_open_before AFTER UPDATE ON decisions REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_open_questions('-1');
CREATE TRIGGER count_open_after AFTER UPDATE ON decisions REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION count_open_questions('1');

UPDATE run_counters SET open_questions = open.questions
FROM (SELECT org_id, run_id, count(*) AS questions FROM decisions WHERE closed_at IS NULL GROUP BY 1, 2) AS open
WHERE (run_counters.org_id, run_counters.run_id) = (open.org_id, open.run_id);
