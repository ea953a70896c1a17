graphs:
  refund: ./runstead_graphs.py:refund
  slow: ./runstead_graphs.py:slow
  guarded: ./runstead_graphs.py:guarded
agents:
  refund: {graph: refund}
  slow: {graph: slow}
  guarded: {graph: guarded}
  long: {graph: refund, limits: {max_execution_steps: 5000}}
