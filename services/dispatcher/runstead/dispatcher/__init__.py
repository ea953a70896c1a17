"""Moves work and sensitive actions from the outboxes onto NATS, sends webhooks, and drives the sweeps."""
