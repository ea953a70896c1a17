"""Keeps the immutable versions of agents and skills."""
