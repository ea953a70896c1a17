"""Starts each contender on an empty database, and gives all of them one interface."""
