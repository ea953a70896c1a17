"""The two steps of a deployment that are not services: migrating the database, and publishing a project."""
