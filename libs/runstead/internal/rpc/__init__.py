"""Both ends of gRPC."""
