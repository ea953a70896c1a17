"""Messages from the world, each of which ends one wait of its name."""
