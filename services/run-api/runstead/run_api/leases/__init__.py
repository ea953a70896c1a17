"""Which worker has a run's lease, and until when."""
