"""What run-api knows of the project, whose code it never runs."""
