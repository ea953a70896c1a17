"""Runstead on one machine: the dev stack, stand-ins for outside services, the starter, the demo and the trials."""
