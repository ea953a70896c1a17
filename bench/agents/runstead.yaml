graphs:
  refund: ./runstead_graphs.py:refund
  slow: ./runstead_graphs.py:slow
  guarded: ./runstead_graphs.py:guarded
  paced: ./runstead_graphs.py:paced
agents:
  refund: {graph: refund}
  slow: {graph: slow}
  guarded: {graph: guarded}
  paced: {graph: paced}
  long: {graph: refund, limits: {max_execution_steps: 5000}}
