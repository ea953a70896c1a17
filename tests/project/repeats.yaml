graphs:
  failing-after: ./repeats.py:failing_after
  failing-after-unsaved: ./repeats.py:failing_after_unsaved
  failing-while: ./repeats.py:failing_while
  asking-after: ./repeats.py:asking_after
  respelling: ./repeats.py:respelling
  falling-back: ./repeats.py:falling_back
  ticking: ./repeats.py:ticking
  failing-then-denied: ./repeats.py:failing_then_denied
agents:
  failing-then-denied: {graph: failing-then-denied}
  failing-after: {graph: failing-after}
  failing-after-unsaved: {graph: failing-after-unsaved}
  failing-while: {graph: failing-while}
  asking-after: {graph: asking-after}
  respelling: {graph: respelling}
  falling-back: {graph: falling-back}
  ticking: {graph: ticking}
