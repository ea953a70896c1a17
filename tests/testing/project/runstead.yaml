models:
  default: {model: "anthropic:claude-haiku-4-5", api_key_env: A_KEY_THAT_IS_NOT_SET}
tools: [./bank.py]
graphs:
  reviewer: ./bank.py:reviewer
  sleeper: ./bank.py:sleeper
agents:
  teller: {model: default, prompt: You move money., tools: [pay, pay_checked, pay_approved, branch]}
  reviewer: {graph: reviewer}
  sleeper: {graph: sleeper}
