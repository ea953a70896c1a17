"""Leases runs and executes their graphs. It runs users' code, so it has no database credentials."""
