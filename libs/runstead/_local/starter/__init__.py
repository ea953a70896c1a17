"""The refund example, which `runstead init` writes and `runstead demo` runs."""

import shutil
from pathlib import Path

_TEMPLATE = Path(__file__).with_name("project")
_FILES = ("runstead.yaml", "tools.py", "shop.py", "test_support.py")


def write_starter(folder: Path) -> list[Path]:
    """Raises `FileExistsError`, before anything is written, if one of its files is there."""
    targets = [folder / name for name in _FILES]
    if taken := [str(target) for target in targets if target.exists() or target.is_symlink()]:
        raise FileExistsError(f"will not overwrite {', '.join(taken)}")
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copyfile(_TEMPLATE / target.name, target) for target in targets]
