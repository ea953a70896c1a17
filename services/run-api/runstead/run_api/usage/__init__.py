"""What model calls cost, and what an org may use."""
