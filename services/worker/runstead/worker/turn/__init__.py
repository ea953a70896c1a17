"""What goes into a run's graph, and what comes out."""
