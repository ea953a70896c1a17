graphs:
  generated: ./effects.py:graph
agents:
  generated:
    graph: generated
    # These crashes are not the run's fault.
    limits: {max_crashes: 50}
