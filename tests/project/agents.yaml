models:
  roomy:
    model: openai:scripted-roomy
    base_url: ${MODEL_URL}
    api_key_env: OPENAI_API_KEY
    price: {input_per_million: "1", output_per_million: "2"}
graphs:
  own-compiled: ./agents.py:compiled
  own-builder: ./agents.py:builder
  own-entrypoint: ./agents.py:workflow
  own-factory: ./agents.py:factory
  own-async-factory: ./agents.py:async_factory
  own-managed: ./agents.py:managed
  own-async-managed: ./agents.py:async_managed
  own-configured: ./agents.py:configured
  own-fan-out: ./agents.py:fan_out
  own-raising: ./agents.py:raising
  own-raising-factory: ./agents.py:raising_factory
mcp_servers:
  crm:
    command: python
    args: [./agents_crm.py]
    env: {CRM_REGION: north}
    read_only: [find_customer, list_notes, describe_process]
  strict-crm: {command: python, args: [./agents_crm.py], env: {CRM_EDITION: strict}, read_only: [list_notes]}
  camera: {command: python, args: [./agents_crm.py], env: {CRM_EDITION: camera}, read_only: [look, count_visitors]}
  absent-crm: {command: ./no-such-program}
agents:
  own-compiled: {graph: own-compiled}
  own-builder: {graph: own-builder}
  own-entrypoint: {graph: own-entrypoint}
  own-factory: {graph: own-factory}
  own-async-factory: {graph: own-async-factory}
  own-managed: {graph: own-managed}
  own-async-managed: {graph: own-async-managed}
  own-configured: {graph: own-configured}
  own-fan-out: {graph: own-fan-out}
  own-raising: {graph: own-raising}
  own-raising-factory: {graph: own-raising-factory}
  crm-clerk: {mcps: [crm], tools: [refund_order, lookup_order]}
  strict-crm-clerk: {mcps: [strict-crm]}
  camera-clerk: {mcps: [camera]}
  absent-crm-clerk: {mcps: [absent-crm]}
  returns-clerk: {prompt: You handle returns., skills: [./agents_skill/returns]}
