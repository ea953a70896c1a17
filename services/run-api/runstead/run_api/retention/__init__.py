"""Removing content, by age or on request. Each package empties its own tables; this one decides when."""
