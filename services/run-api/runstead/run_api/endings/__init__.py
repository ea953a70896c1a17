"""Where a run goes when it stops running, and what must be tidied on the way."""
