graphs:
  identity: ./identity.py:case
  react: ./react.py:graph
agents:
  identity: {graph: identity}
  react: {graph: react}
