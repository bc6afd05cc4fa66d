"""Make a virtual environment, install the project into it, and run the demo or the checks.

python3 scripts/bootstrap.py demo [FLAGS]
python3 scripts/bootstrap.py check [PYTEST ARGUMENTS]
python3 scripts/bootstrap.py check-keras-cv
python3 scripts/bootstrap.py check-jax
python3 scripts/bootstrap.py check-gpu [FLAGS]
python3 scripts/bootstrap.py rehearse-gpu [FLAGS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_CHECK_GPU = "scripts/check_gpu.py"
_IS_WINDOWS = os.name == "nt"
_PYTHON = "Scripts/python.exe" if _IS_WINDOWS else "bin/python"


class Environment:
    def __init__(self, name: str, *installs: list[str]) -> None:
        """Install once, and again whenever pyproject.toml changes.

        Each of `installs` holds the arguments of one `pip install`.
        """
        folder = ROOT / name
        self.python = folder / _PYTHON
        pyproject = (ROOT / "pyproject.toml").read_bytes()
        installed = folder / "installed-pyproject.toml"
        if installed.exists() and installed.read_bytes() == pyproject:
            return

        print(f"Installing keras-vac into {folder}", flush=True)
        venv.create(folder, with_pip=True, symlinks=not _IS_WINDOWS)
        for arguments in installs:
            self.run("pip", "install", "--quiet", *arguments)
        installed.write_bytes(pyproject)

    def run(self, *arguments: str, cwd: Path = ROOT) -> None:
        """Run a module."""
        self.run_python("-m", *arguments, cwd=cwd)

    def run_python(self, *arguments: str, cwd: Path = ROOT) -> None:
        """Exit with its status if it fails."""
        status = subprocess.call([str(self.python), *arguments], cwd=cwd)
        if status != 0:
            sys.exit(status)


def _main_environment() -> Environment:
    return Environment(".venv", ["-e", ".[dev,litert,onnx]"])


def demo(*arguments: str) -> None:
    _main_environment().run("keras_vac", "demo", *arguments, cwd=Path.cwd())


def check(*arguments: str) -> None:
    environment = _main_environment()
    # A client for the tests. Its build of OpenCV would clash with ours.
    Environment(".venv-mediapipe", ["mediapipe"])
    environment.run("ruff", "check", ".")
    environment.run("ruff", "format", "--check", ".")
    environment.run("mypy")
    # Each worker holds its own TensorFlow, and the tests of a file share what it trained.
    in_parallel = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
    environment.run("pytest", *in_parallel, *arguments)


def check_gpu(*arguments: str) -> None:
    """CUDA's libraries are several gigabytes, so they get an environment of their own."""
    if "--rehearse" in arguments:
        sys.exit("check-gpu needs a GPU. For a rehearsal, run rehearse-gpu.")
    Environment(".venv-gpu", ["-e", ".[gpu]"]).run_python(_CHECK_GPU, *arguments)


def rehearse_gpu(*arguments: str) -> None:
    _main_environment().run_python(_CHECK_GPU, "--rehearse", *arguments)


def check_keras_cv(*arguments: str) -> None:
    """KerasCV and KerasHub need an older Keras, and so an environment of their own."""
    environment = Environment(".venv-keras-cv", ["-e", ".[dev,keras-cv,keras-hub,litert,onnx]"])
    environment.run("pytest", "tests/keras_cv", *arguments)


def check_jax(*arguments: str) -> None:
    """With no TensorFlow installed."""
    os.environ["KERAS_BACKEND"] = "jax"
    dependencies = ["-r", "requirements-jax.txt", "pytest"]
    project_alone = ["--no-deps", "-e", "."]
    environment = Environment(".venv-jax", dependencies, project_alone)
    tests = ["tests/without_tensorflow", "tests/curriculum/test_wrap.py"]
    environment.run("pytest", *tests, *arguments)


_TASKS = {
    "demo": demo,
    "check": check,
    "check-gpu": check_gpu,
    "rehearse-gpu": rehearse_gpu,
    "check-keras-cv": check_keras_cv,
    "check-jax": check_jax,
}


def main(task: str = "", *arguments: str) -> None:
    if task not in _TASKS:
        sys.exit(__doc__)
    _TASKS[task](*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
