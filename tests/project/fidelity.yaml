graphs:
  fid_desk: ./fidelity.py:desk
  fid_looking: ./fidelity.py:looking
  fid_own_saver: ./fidelity.py:own_saver
  fid_reporting: ./fidelity.py:reporting
  fid_shouting: ./fidelity.py:shouting
  fid_merged: ./fidelity.py:merged
  fid_appended: ./fidelity.py:appended
  fid_delta: ./fidelity.py:delta
  fid_nested: ./fidelity.py:nested
  fid_remembering: ./fidelity.py:remembering
  fid_consulting: ./fidelity.py:consulting
  fid_ordering: ./fidelity.py:ordering
  fid_imported: ./fidelity.py:imported
  fid_reflecting: ./fidelity.py:reflecting
  fid_lookalike: ./lookalikes.py:make
agents:
  fid-desk: {graph: fid_desk}
  fid-looking: {graph: fid_looking}
  fid-own-saver: {graph: fid_own_saver}
  fid-reporting: {graph: fid_reporting}
  fid-shouting: {graph: fid_shouting}
  fid-merged: {graph: fid_merged}
  fid-appended: {graph: fid_appended}
  fid-delta: {graph: fid_delta}
  fid-nested: {graph: fid_nested}
  fid-remembering: {graph: fid_remembering}
  fid-consulting: {graph: fid_consulting}
  fid-ordering: {graph: fid_ordering}
  fid-imported: {graph: fid_imported}
  fid-reflecting: {graph: fid_reflecting}
  fid-lookalike: {graph: fid_lookalike, limits: {max_execution_steps: 500}}
