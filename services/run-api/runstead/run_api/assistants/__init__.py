"""Assistants: versioned presets for the runs of an agent."""
