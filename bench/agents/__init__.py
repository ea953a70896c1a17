"""The code that runs inside the contenders, each in its own environment."""
