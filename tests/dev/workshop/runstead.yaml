models:
  default: {model: "scripted:refunds"}
tools: [./graphs.py]
graphs:
  greeter: ./graphs.py:greeter
  slow: ./graphs.py:slow
  debugged: ./graphs.py:debugged
agents:
  greeter: {graph: greeter}
  slow: {graph: slow}
  debugged: {graph: debugged, limits: {timeout_seconds: 2}}
  clerk: {model: default, prompt: Be brief., skills: [./skills/tone]}
