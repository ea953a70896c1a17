"""A scripted model and a pretend payment provider, for the demo, the chaos command and the tests."""
