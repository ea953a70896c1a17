tools: [./console.py]
graphs:
  console-asks: ./console.py:asks
agents:
  console-asks: {graph: console-asks}
  console-wires: {tools: [wire_money], limits: {max_execution_steps: 300}}
