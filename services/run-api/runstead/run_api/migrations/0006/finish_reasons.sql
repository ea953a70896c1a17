-- Words of `FinishReason` in run.proto. They are NULL in rows that format 1 wrote.
ALTER TABLE model_calls ADD COLUMN finish_reason text;
