"""Every use that the worker makes of another library's private names.

A release of LangGraph or LangChain may change any of these without notice. So each use has a probe, which tries it on a
small example and raises if it does not behave as expected. `graphs/probes.py` runs them when the worker starts.
"""
