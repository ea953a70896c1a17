"""project/ is a user's project, whose tests run in a pytest of their own."""

collect_ignore = ["project"]
