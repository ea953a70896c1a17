tools: [./console.py]
graphs:
  console-asks: ./console.py:asks
agents:
  console-asks: {graph: console-asks}
  console-wires: {tools: [wire_money]}
