CREATE TABLE project_settings (
    org_id   text PRIMARY KEY CONSTRAINT settings_are_shared CHECK (org_id = '*'),
    settings bytea NOT NULL  -- a `ProjectSettings` message
);

GRANT SELECT, INSERT, UPDATE ON project_settings TO :"role";
