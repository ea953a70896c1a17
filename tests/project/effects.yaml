tools: [./effects.py]
graphs:
  fx-functional: ./effects.py:functional
  fx-sync-node: ./effects.py:sync_node
  fx-async-node: ./effects.py:async_node
  fx-own-loop: ./effects.py:own_loop
  fx-subgraph: ./effects.py:subgraph
  fx-sync-subgraph: ./effects.py:sync_subgraph
  fx-unsaved-subgraph: ./effects.py:unsaved_subgraph
  fx-swallowing: ./effects.py:swallowing
  fx-swallowing-quietly: ./effects.py:swallowing_quietly
  fx-wrapping: ./effects.py:wrapping
  fx-twice: ./effects.py:twice
  fx-asking: ./effects.py:asking
  fx-asking-and-waiting: ./effects.py:asking_and_waiting
  fx-asking-typed: ./effects.py:asking_typed
  fx-with-context: ./effects.py:with_context
  fx-misbehaving: ./effects.py:misbehaving
  fx-with-breakpoint: ./effects.py:with_breakpoint
  fx-quoting: ./effects.py:quoting
  fx-tool-node: ./effects.py:tool_node
  fx-asking-in-tasks: ./effects.py:asking_in_tasks
  fx-asking-in-subgraph: ./effects.py:asking_in_subgraph
agents:
  fx:
    tools: [lookup_order, refund_order, refund_blind, refund_own, refund_keyed, refund_hasty, refund_checked,
            refund_unchecked, refund_shrugged, refund_misconfigured, send_email, transfer, pay_anybody, odd_result,
            exit_process, refund_dollars, refund_undecided, refund_through_a_toolkit]
  fx-impatient: {tools: [refund_order], limits: {approval_timeout_seconds: 1}}
  fx-timed: {graph: fx-misbehaving, limits: {timeout_seconds: 1}}
  fx-functional: {graph: fx-functional}
  fx-sync-node: {graph: fx-sync-node}
  fx-async-node: {graph: fx-async-node}
  fx-own-loop: {graph: fx-own-loop}
  fx-subgraph: {graph: fx-subgraph}
  fx-sync-subgraph: {graph: fx-sync-subgraph}
  fx-unsaved-subgraph: {graph: fx-unsaved-subgraph}
  fx-swallowing: {graph: fx-swallowing}
  fx-swallowing-quietly: {graph: fx-swallowing-quietly}
  fx-wrapping: {graph: fx-wrapping}
  fx-twice: {graph: fx-twice}
  fx-asking-in-tasks: {graph: fx-asking-in-tasks}
  fx-asking-in-subgraph: {graph: fx-asking-in-subgraph}
  fx-asking: {graph: fx-asking}
  fx-asking-and-waiting: {graph: fx-asking-and-waiting}
  fx-asking-typed: {graph: fx-asking-typed}
  fx-with-context: {graph: fx-with-context}
  fx-misbehaving: {graph: fx-misbehaving}
  fx-with-breakpoint: {graph: fx-with-breakpoint}
  fx-quoting: {graph: fx-quoting}
  fx-tool-node: {graph: fx-tool-node}
