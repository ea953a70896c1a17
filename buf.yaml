version: v2
modules:
  - path: protos
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
breaking:
  use: [FILE]
  # Release 256da40 declared three internal methods as unary, but served and called them as streams. They are declared
  # as streams now, which changes nothing on the wire. tests/ledger/test_streamed_methods.py checks that they stay so.
  ignore_only:
    RPC_SAME_CLIENT_STREAMING: &streamed
      - protos/runstead/internal/v1/commit.proto
      - protos/runstead/internal/v1/dispatch.proto
      - protos/runstead/internal/v1/lease.proto
    RPC_SAME_SERVER_STREAMING: *streamed
