"""What only Runstead's own services say to each other. Not public, but compatible across one release."""
