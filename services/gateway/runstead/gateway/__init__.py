"""The HTTP front of the gRPC services, and the console."""
