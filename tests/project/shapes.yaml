graphs:
  stopping-after: ./shapes.py:stopping_after
  wide: ./shapes.py:wide
  endless: ./shapes.py:endless
  private-messages: ./shapes.py:private_messages
  chat: ./shapes.py:chat
  own-handler: ./shapes.py:own_handler
  finishing-a-graph: ./shapes.py:finishing_a_graph
agents:
  finishing-a-graph: {graph: finishing-a-graph}
  own-handler: {graph: own-handler}
  stopping-after: {graph: stopping-after}
  wide: {graph: wide}
  endless: {graph: endless}
  private-messages: {graph: private-messages}
  chat: {graph: chat}
