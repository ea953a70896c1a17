"""Learning from past runs: feedback, data sets and replays."""
