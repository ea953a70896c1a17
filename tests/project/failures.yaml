tools: [./failures.py]
graphs:
  invoices: ./failures.py:invoices
agents:
  invoices: {graph: invoices}
  waiter: {model: default, prompt: You share bills., tools: [split_bill]}
