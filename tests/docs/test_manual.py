import subprocess
import sys
from pathlib import Path

import keras
import pytest

import keras_vac as vac

ROOT = Path(__file__).parents[2]


def test_the_references_are_current_and_whole(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from write_reference import PAGES

    assert [page.name for page, write in PAGES.items() if page.read_text("utf-8") != write()] == []
    assert all(
        f"# vac.{name}\n" in (ROOT / "docs/api.md").read_text("utf-8") for name in vac.__all__
    )


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "-q", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    assert (tmp_path / "api/index.html").exists()


@pytest.mark.slow
def test_importing_the_package_after_keras_registers_its_layers(tmp_path):
    keras.Sequential([keras.Input((8, 8, 3)), vac.layers.Equalizer()]).save(
        file := tmp_path / "model.keras"
    )
    code = f"import keras, keras_vac; keras.saving.load_model({str(file)!r})"
    subprocess.run([sys.executable, "-c", code], check=True)
