"""A graph's state as the bytes that run-api keeps, and back. Paused runs outlive releases, so the format only grows."""
