-- What the project's `Auth` handler returned for the user who created the run, or set the schedule. Graphs are shown it.
ALTER TABLE agent_runs ADD COLUMN auth_user json;
ALTER TABLE schedules ADD COLUMN auth_user json;
