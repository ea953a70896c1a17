tools: [./gateway_tools.py]
graphs:
  gateway-echo: ./gateway_graphs.py:echo
  gateway-asks: ./gateway_graphs.py:asks
  gateway-broken: ./gateway_graphs.py:broken
agents:
  gateway-echo: {graph: gateway-echo}
  gateway-asks: {graph: gateway-asks, limits: {max_execution_steps: 500}}
  gateway-broken: {graph: gateway-broken}
  gateway-tools:
    model: default
    prompt: You try tools.
    tools: [spell_numbers, write_at_length]
