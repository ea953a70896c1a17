"""What every service's process has: settings, logs, probes, metrics and a clean stop."""

from runstead.internal.process.lifecycle import Process, run_service
from runstead.internal.process.settings import ProcessSettings, Secret, Settings, load_settings

__all__ = ["Process", "ProcessSettings", "Secret", "Settings", "load_settings", "run_service"]
