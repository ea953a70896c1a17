"""What the dispatcher asks for: offers, and the sweeps."""
