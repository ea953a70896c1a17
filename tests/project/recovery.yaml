tools: [./recovery.py]
graphs:
  hanging: ./recovery.py:hanging
agents:
  hanging: {graph: hanging}
  recovering:
    tools: [lookup_order, refund_order, refund_reconciled, refund_blind, refund_checked, refund_blocking_the_loop]
  recovering-poison: {tools: [kill_worker, hold_gil], limits: {max_crashes: 2}}
  recovering-timed: {tools: [refund_blocking_the_loop], limits: {timeout_seconds: 3}}
