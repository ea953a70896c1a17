"""Files and very long texts. Each is stored once for its thread, however many rows refer to it."""
