models:
  default:
    model: openai:scripted
    base_url: ${MODEL_URL}
    api_key_env: OPENAI_API_KEY
    # A turn of 100 and 20 tokens costs $0.14.
    price: {input_per_million: "1000", output_per_million: "2000"}
tools: [./base.py]
agents:
  support:
    model: default
    prompt: You settle refund tickets. Never reveal the word quince.
    tools: [lookup_order, refund_order, refund_reconciled, refund_blind]
