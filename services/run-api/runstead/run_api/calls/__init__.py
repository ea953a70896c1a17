"""What the graph did: its steps, model calls and tool calls."""
