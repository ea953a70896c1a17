"""Reads back all that a run did. Nothing here writes."""
