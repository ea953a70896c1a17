graphs:
  learning_react: ./learning.py:react
  learning_direct: ./learning.py:direct
  learning_detached: ./learning.py:detached
  learning_mcp: ./learning.py:with_own_mcp_server
tools: [./learning.py]
agents:
  learning_react: {graph: learning_react}
  learning_direct: {graph: learning_direct}
  learning_detached: {graph: learning_detached}
  learning_mcp: {graph: learning_mcp}
