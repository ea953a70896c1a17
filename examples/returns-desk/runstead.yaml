graphs:
  returns: ./desk.py:graph

agents:
  returns:
    graph: returns
    description: Takes an order back, and refunds what the parcel is worth.
    limits:
      approval_timeout_seconds: 259200  # after three days, a refund that nobody has approved counts as rejected
