"""Calls that change the world: the intent before, the outcome after, and never two payments for one key."""
