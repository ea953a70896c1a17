"""What this code owes to the last release, tested on that release itself.

`LAST_RELEASE` names its commit, and `scripts/install-release` installs it. Here "old" is that release, and "new" is
this checkout. `programs/` holds users' code, written against the old one.
"""
