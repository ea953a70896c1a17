models:
  default:
    # A script that needs no API key. For a real model, set OPENAI_API_KEY and write openai:gpt-4.1-mini here, or set
    # ANTHROPIC_API_KEY and write anthropic:claude-haiku-4-5. Add `base_url:` for any OpenAI-compatible server.
    model: scripted:refunds

tools: [./tools.py]

agents:
  support:
    model: default
    prompt: >-
      You answer a shop's customers. Look the order up first. If it arrived damaged, refund its full amount.
      Then tell the customer, in a sentence, what you did.
    tools: [lookup_order, refund_order]
