tools: [./waits.py]
graphs:
  waits-program: ./waits.py:program
  waits-tasks: ./waits.py:tasks
  waits-gathering: ./waits.py:gathering
  waits-catching: ./waits.py:catching
  waits-tool-node: ./waits.py:tool_node
agents:
  waits-program: {graph: waits-program}
  waits-tasks: {graph: waits-tasks}
  waits-gathering: {graph: waits-gathering}
  waits-catching: {graph: waits-catching}
  waits-tool-node: {graph: waits-tool-node}
  waits-declared: {prompt: You wait., tools: [await_signal, refund_returned]}
