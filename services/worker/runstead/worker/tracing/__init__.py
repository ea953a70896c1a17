"""Turns an attempt's facts into spans, named by OpenTelemetry's GenAI conventions. Imported only if tracing is on."""
