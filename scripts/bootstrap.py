"""Make a virtual environment in .venv, install the project into it, and run the demo or the checks.

python3 scripts/bootstrap.py demo [FLAGS]
python3 scripts/bootstrap.py check [PYTEST ARGUMENTS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: str, cwd: Path = ROOT) -> None:
    if status := subprocess.call([str(PYTHON), "-m", *arguments], cwd=cwd):
        sys.exit(status)


def install() -> None:
    """Install once, and again whenever pyproject.toml changes."""
    wanted, installed = (ROOT / "pyproject.toml").read_bytes(), ENVIRONMENT / "installed-pyproject.toml"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print(f"Installing keras-vac and TensorFlow into {ENVIRONMENT}", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run("pip", "install", "--editable", ".[dev]")
    installed.write_bytes(wanted)


def main(task: str = "", *arguments: str) -> None:
    if task not in ("demo", "check"):
        sys.exit(__doc__)
    install()
    if task == "demo":
        run("keras_vac", "demo", *arguments, cwd=Path.cwd())
    else:
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("pytest", *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
