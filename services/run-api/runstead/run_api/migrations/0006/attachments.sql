-- A file or a very long text. Runs' input and output, tool calls and contents hold `attachment:<attachment_id>` instead.
CREATE TABLE attachments (
    org_id        text NOT NULL,
    thread_key    uuid NOT NULL,
    attachment_id text COLLATE "C" NOT NULL, -- a digest of `form` and `body`
    form          text NOT NULL CONSTRAINT known_attachment_form CHECK (form IN ('base64', 'text', 'json')),
    media_type    text NOT NULL,
    body          bytea NOT NULL,
    PRIMARY KEY (org_id, thread_key, attachment_id),
    FOREIGN KEY (org_id, thread_key) REFERENCES threads
);

GRANT SELECT, INSERT, DELETE ON attachments TO :"role";
