"""Make a virtual environment, install the project into it, and run the demo or the checks.

python3 scripts/bootstrap.py demo [FLAGS]
python3 scripts/bootstrap.py check [PYTEST ARGUMENTS]
python3 scripts/bootstrap.py check-keras-cv
python3 scripts/bootstrap.py check-jax
python3 scripts/bootstrap.py check-gpu [FLAGS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_EVERYTHING = ["-e", ".[dev,litert,onnx]"]


class Environment:
    def __init__(self, name: str, *installs: list[str]) -> None:
        """Install once, and again whenever pyproject.toml changes."""
        self.python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        wanted, installed = (
            (ROOT / "pyproject.toml").read_bytes(),
            ROOT / name / "installed-pyproject.toml",
        )
        if not installed.exists() or installed.read_bytes() != wanted:
            print(f"Installing keras-vac into {ROOT / name}", flush=True)
            venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
            for arguments in installs:
                self.run("pip", "install", "--quiet", *arguments)
            installed.write_bytes(wanted)

    def run(self, *arguments: str, cwd: Path = ROOT) -> None:
        if status := subprocess.call([str(self.python), "-m", *arguments], cwd=cwd):
            sys.exit(status)


def main(task: str = "", *arguments: str) -> None:
    if task == "demo":
        Environment(".venv", _EVERYTHING).run("keras_vac", "demo", *arguments, cwd=Path.cwd())
    elif task == "check":
        environment = Environment(".venv", _EVERYTHING)
        environment.run("ruff", "check", ".")
        environment.run("ruff", "format", "--check", ".")
        environment.run("mypy")
        # Each worker holds its own TensorFlow, and the tests of a file share what it trained.
        environment.run(
            "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments
        )
    elif task == "check-gpu":
        Environment(".venv", _EVERYTHING).run("scripts.check_gpu", *arguments)
    elif (
        task == "check-keras-cv"
    ):  # KerasCV needs an older Keras, and so an environment of its own.
        Environment(".venv-keras-cv", ["-e", ".[dev,keras-cv]"]).run(
            "pytest", "tests/keras_cv", *arguments
        )
    elif task == "check-jax":  # With no TensorFlow installed.
        os.environ["KERAS_BACKEND"] = "jax"
        installs = ["-r", "requirements-jax.txt", "pytest"], ["--no-deps", "-e", "."]
        Environment(".venv-jax", *installs).run(
            "pytest", "tests/without_tensorflow", "tests/curriculum/test_wrap.py", *arguments
        )
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
