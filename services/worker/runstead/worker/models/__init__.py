"""Chat models: how they are made from the project file, retried and priced."""

from runstead.worker.models.chat import ChatModels
from runstead.worker.models.prices import Prices
from runstead.worker.models.retries import with_retries
from runstead.worker.models.second_chances import SecondChances

__all__ = ["ChatModels", "Prices", "SecondChances", "with_retries"]
