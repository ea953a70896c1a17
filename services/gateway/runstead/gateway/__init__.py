"""REST, SSE and the console, translated to gRPC."""
