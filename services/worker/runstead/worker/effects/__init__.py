"""Makes each effect happen once: which call it is, then intent, effect and result. It knows no graph library."""
