"""Generated graphs, and the check that each makes exactly the payments that its author meant.

`programs` draws a program from a seed, and `project/graphs.py` builds it as a LangGraph graph inside the worker.
`model` says what it must pay, `provider` records what it did pay, and `trial` runs many programs on one stack.
"""
