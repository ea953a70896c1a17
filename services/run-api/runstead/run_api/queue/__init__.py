"""Which runs may start, and whose turn it is."""
