"""The two ledgers: a run's status row and its events, which only change together. The rest builds on this."""

from runstead.run_api.ledger.change import Busy, Change, Ledger, is_retryable
from runstead.run_api.ledger.rows import FINAL, Lease, LockedRun, RunKey, Status, key_columns

__all__ = ["FINAL", "Busy", "Change", "Lease", "Ledger", "LockedRun", "RunKey", "Status", "is_retryable", "key_columns"]
