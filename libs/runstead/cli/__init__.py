"""The `runstead` command."""
