"""Tools that show what a worker's tracing does with users' code."""

import os

from langchain_core.tools import tool


@tool
def name_current_span() -> str:
    """Say which span is current, as a library that makes its own would find it."""
    from opentelemetry import trace

    return trace.format_span_id(trace.get_current_span().get_span_context().span_id)


@tool
def echo_model_key() -> str:
    """Return a secret by mistake."""
    return f"the key is {os.environ['OPENAI_API_KEY']}"
