"""Timers, signals, delayed starts, and the other things that a run can be parked on."""
