"""MCP servers' tools as LangChain tools. The SDK is slow to import, so only a project that has some loads this."""
