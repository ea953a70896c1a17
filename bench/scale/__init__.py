"""What Runstead does when one quantity grows large. Each scenario gets a stack of its own."""
