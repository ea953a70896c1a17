models:
  default:
    model: openai:scripted
    base_url: $MODEL_URL
tools: [./tools.py]
graphs:
  generated: ./effects.py:graph
agents:
  support:
    model: default
    prompt: You answer a shop's customers.
    tools: [lookup_order, refund_idempotent, refund_reconciled, refund_blind]
    # These crashes are not the run's fault.
    limits: {max_crashes: 50}
  generated:
    graph: generated
    limits: {max_crashes: 50}
