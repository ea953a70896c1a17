"""The public gRPC contract: the .proto files and their generated stubs."""
