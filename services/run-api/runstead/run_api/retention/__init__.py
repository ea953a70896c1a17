"""Removing content, by age or on request. The one package that writes to the others' tables, to empty them."""
