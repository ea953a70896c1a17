"""LangGraph's store: JSON objects under namespaces and keys, apart for each org."""
