"""Make a virtual environment, install the project into it, and run the demo or the checks.

python3 scripts/bootstrap.py demo [FLAGS]
python3 scripts/bootstrap.py check [PYTEST ARGUMENTS]
python3 scripts/bootstrap.py check-keras-cv
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class Environment:
    def __init__(self, name: str, extras: str) -> None:
        """Install once, and again whenever pyproject.toml changes."""
        self.python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        wanted, installed = (ROOT / "pyproject.toml").read_bytes(), ROOT / name / "installed-pyproject.toml"
        if not installed.exists() or installed.read_bytes() != wanted:
            print(f"Installing keras-vac and TensorFlow into {ROOT / name}", flush=True)
            venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
            self.run("pip", "install", "--quiet", "--editable", f".[{extras}]")
            installed.write_bytes(wanted)

    def run(self, *arguments: str, cwd: Path = ROOT) -> None:
        if status := subprocess.call([str(self.python), "-m", *arguments], cwd=cwd):
            sys.exit(status)


def main(task: str = "", *arguments: str) -> None:
    if task == "demo":
        Environment(".venv", "dev").run("keras_vac", "demo", *arguments, cwd=Path.cwd())
    elif task == "check":
        environment = Environment(".venv", "dev")
        environment.run("ruff", "check", ".")
        environment.run("ruff", "format", "--check", ".")
        environment.run("mypy")
        environment.run("pytest", *arguments)
    elif task == "check-keras-cv":  # KerasCV needs an older Keras, and so an environment of its own.
        Environment(".venv-keras-cv", "dev,keras-cv").run("pytest", "tests/keras_cv", *arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
