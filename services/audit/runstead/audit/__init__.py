"""Keeps the audit log: one hash chain for each org."""
