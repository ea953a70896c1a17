"""Questions to people, and what they decided."""
