tools: [./operations.py]
agents:
  observed:
    model: default
    prompt: You are being watched.
    tools: [name_current_span, echo_model_key]
