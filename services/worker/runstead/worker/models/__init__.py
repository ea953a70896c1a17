"""Chat models: how they are made from the project file, retried and priced."""

from runstead.worker.models.chat import ChatModels
from runstead.worker.models.prices import Prices
from runstead.worker.models.retries import with_retries

__all__ = ["ChatModels", "Prices", "with_retries"]
