from pathlib import Path

from runstead.internal.postgres import Schema

SCHEMA = Schema("run_api", Path(__file__).with_name("migrations"))
