"""The parts of a run between its pauses, each with what its request asked of the graph."""
