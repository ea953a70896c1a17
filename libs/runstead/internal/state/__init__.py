"""How a thread's state is stored. The worker writes and restores it; run-api shows it, without the project's classes.

Paused runs outlive releases, so nothing here may change its meaning.
"""
