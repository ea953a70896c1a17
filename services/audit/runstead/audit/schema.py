from pathlib import Path

from runstead.internal.postgres import Schema

SCHEMA = Schema("audit", Path(__file__).with_name("migrations"))
