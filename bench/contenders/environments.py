"""Installs each peer into an environment of its own, at the versions in `bench/pins`."""

import hashlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.checks import Invalid, say

ROOT = Path(__file__).parents[2]

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "runstead-bench"

# Set for every contender: no telemetry, and `bench.agents` is importable.
VARIABLES = {
    "PYTHONPATH": str(ROOT),
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@cache
def python_of(peer: str) -> Path:
    """Peers run on the same interpreter as Runstead where they can, since builds differ in speed."""
    pins = ROOT / "bench" / "pins" / f"{peer}.txt"
    base = _python_3_12() if peer == "aegra" and sys.version_info < (3, 12) else sys.executable
    folder = _CACHE / f"{peer}-{hashlib.sha256(pins.read_bytes() + version_of(base).encode()).hexdigest()[:12]}"
    python, installed = folder / "bin" / "python", folder / "installed"
    if not (installed.exists() and python.exists()):
        say(f"installing {peer} into {folder}")
        subprocess.run([base, "-m", "venv", "--clear", "--without-pip", folder], check=True)
        if uv := shutil.which("uv"):
            install = [uv, "pip", "install", "--compile-bytecode", "--python", str(python)]
        else:
            install = [sys.executable, "-m", "pip", "--python", str(python), "install"]
        subprocess.run([*install, "--quiet", "--requirement", pins], check=True)
        installed.touch()
    return python


def version_of(python: str | Path) -> str:
    return _output(str(python), "-VV")


def _python_3_12() -> str:
    conda = _CACHE / "python3.12"
    for python in ("python3.12", f"{_output('pyenv', 'prefix', '3.12')}/bin/python3.12", f"{conda}/bin/python"):
        if version_of(python):
            return python
    if not shutil.which("micromamba"):
        raise Invalid("Aegra needs Python 3.12: put python3.12 on the PATH, or install pyenv's or micromamba")
    subprocess.run(["micromamba", "create", "-qy", "-p", conda, "-c", "conda-forge", "python=3.12"], check=True)
    return f"{conda}/bin/python"


def _output(*command: str) -> str:
    """Empty if the program is missing or fails, as a pyenv shim for an inactive version does."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
