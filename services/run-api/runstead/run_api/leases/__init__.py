"""Who holds a run, and until when."""
