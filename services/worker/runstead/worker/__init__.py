"""Executes leased runs. Users' code lives here, so this process never reaches the database."""
