"""Tracing, upgrades and restores, on one stack that has two replicas of every service."""
