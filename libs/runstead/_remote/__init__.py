"""What the commands that call the API share: reaching it, their options, and showing what it says."""
