models:
  models-impatient:
    model: openai:scripted
    base_url: ${MODEL_URL}
    idle_timeout_seconds: 2
  models-caching:
    model: openai:scripted-caching
    base_url: ${MODEL_URL}
    price: {input_per_million: "0.40", output_per_million: "1.60", cached_input_per_million: "0.10"}
    params: {temperature: 0.25}
  models-listed:
    model: openai:gpt-4o-2024-08-06
    base_url: ${MODEL_URL}
  models-unpriced:
    model: openai:scripted-unpriced
    base_url: ${MODEL_URL}
  models-keyless:
    model: openai:scripted
    base_url: ${MODEL_URL}
    api_key_env: A_VARIABLE_THAT_IS_NOT_SET
  models-claude:
    model: anthropic:scripted
    base_url: ${MODEL_URL}
    api_key_env: OPENAI_API_KEY
    idle_timeout_seconds: 2
    params: {max_tokens: 1024}
    price: {input_per_million: "3", output_per_million: "15", cached_input_per_million: "0.3", cache_write_per_million: "3.75"}
tools: [./models.py]
graphs:
  models-own: ./models.py:own
  models-own-sync: ./models.py:own_sync
  models-own-streaming: ./models.py:own_streaming
  models-own-claude: ./models.py:own_claude
  models-own-fake: ./models.py:own_fake
  models-own-cached: ./models.py:own_cached
  models-nested: ./models.py:nested
agents:
  models-agent:
    tools: &tools [lookup_order, refund_order, echo_number, dump_text, break_down]
  models-claude: {model: models-claude, prompt: You settle refund tickets., tools: *tools}
  models-impatient: {model: models-impatient, limits: {model_retry_times: 1}}
  models-caching: {model: models-caching}
  models-listed: {model: models-listed}
  models-unpriced: {model: models-unpriced, tools: [lookup_order]}
  models-keyless: {model: models-keyless}
  models-own: {graph: models-own}
  models-own-sync: {graph: models-own-sync}
  models-own-streaming: {graph: models-own-streaming}
  models-own-claude: {graph: models-own-claude}
  models-own-fake: {graph: models-own-fake}
  models-own-capped: {graph: models-own, limits: {max_cost_usd: "0.28"}}
  models-own-cached: {graph: models-own-cached}
  models-nested: {graph: models-nested}
