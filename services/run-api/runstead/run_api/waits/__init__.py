"""What runs are parked on. Each wait is a row, with a way to be settled and perhaps a deadline."""
