"""Threads as callers see them: with metadata, a status, a state and a history, and the segments of their runs."""
