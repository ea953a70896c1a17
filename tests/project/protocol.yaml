graphs:
  lg_three: ./protocol.py:three
  lg_deltas: ./protocol.py:deltas
  lg_asking: ./protocol.py:asking
  lg_nesting: ./protocol.py:nesting
  lg_stalling: ./protocol.py:stalling
  lg_failing: ./protocol.py:failing
  lg_settings: ./protocol.py:settings
  lg_paying: ./protocol.py:paying
  lg_paying_and_asking: ./protocol.py:paying_and_asking
  lg_asking_and_paying: ./protocol.py:asking_and_paying
  lg_forked: ./protocol.py:forked
  lg_chat: ./protocol.py:chat
  lg_doubling: ./protocol.py:doubling
agents:
  lg_three: {graph: lg_three}
  lg_deltas: {graph: lg_deltas}
  lg_asking: {graph: lg_asking}
  lg_nesting: {graph: lg_nesting}
  lg_stalling: {graph: lg_stalling}
  lg_failing: {graph: lg_failing}
  lg_settings: {graph: lg_settings}
  lg_paying: {graph: lg_paying}
  lg_paying_and_asking: {graph: lg_paying_and_asking}
  lg_asking_and_paying: {graph: lg_asking_and_paying}
  lg_forked: {graph: lg_forked}
  lg_chat: {graph: lg_chat}
  lg_doubling: {graph: lg_doubling}
