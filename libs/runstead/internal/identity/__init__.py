"""Who is calling. The service that owns the data verifies the token itself."""

from runstead.internal.identity.caller import EVERY_ORG, PLATFORM, Caller, Role
from runstead.internal.identity.verifier import IdentitySettings, Verifier

__all__ = ["EVERY_ORG", "PLATFORM", "Caller", "IdentitySettings", "Role", "Verifier"]
