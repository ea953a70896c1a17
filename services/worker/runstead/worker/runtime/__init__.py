"""The kernel: it leases runs, records what they do and decides how each attempt ends. It knows no graph library."""
