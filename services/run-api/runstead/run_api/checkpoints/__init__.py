"""A thread's state, which the worker encodes, and run-api keeps and shows."""
