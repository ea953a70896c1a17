"""All of Runstead on one machine: PostgreSQL, NATS and the services, each a process of its own."""


class StackError(Exception):
    """The stack cannot be started or found. The message is for the person at the terminal."""
