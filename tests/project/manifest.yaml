models:
  manifest-premium: {model: "openai:scripted", base_url: "${MODEL_URL}", api_key_env: OPENAI_API_KEY}
agents:
  manifest-vip: {model: manifest-premium, prompt: You serve the best customers.}
access:
  models:
    manifest-premium: [manifest-patron]
