"""Moves work and sensitive actions from the outboxes onto NATS, and drives the sweeps."""
