"""The public face of a run: creating, reading, following and steering it."""
