models:
  default:
    model: openai:scripted
    base_url: $MODEL_URL
tools: [./tools.py]
graphs:
  generated: ./effects.py:graph
  fan-out: ./misdeeds.py:fan_out
  hang: ./misdeeds.py:hang
  search: ./misdeeds.py:search
  lock: ./misdeeds.py:lock
  crash: ./misdeeds.py:crash
agents:
  support:
    model: default
    prompt: You answer a shop's customers.
    tools: [lookup_order, await_parcel, refund_idempotent, refund_reconciled, refund_blind]
  generated: {graph: generated}
  fan-out: {graph: fan-out}
  hang: {graph: hang}
  search: {graph: search}
  lock: {graph: lock}
  crash: {graph: crash, limits: {max_crashes: 2}}
