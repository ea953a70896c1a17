tools: [./attachments.py]
graphs:
  attachments-digest: ./attachments.py:digesting
agents:
  attachments-digest: {graph: attachments-digest}
  attachments-agent: {tools: [take_photo, lookup_order, refund_order]}
