"""The only writer of a run: its status, its events and everything that it did."""
