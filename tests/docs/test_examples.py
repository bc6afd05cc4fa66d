import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import keras_vac as vac

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Run one with other values in its line of constants, and return its variables."""
    monkeypatch.chdir(tmp_path)

    def run(name, sizes):
        text = (ROOT / "examples" / name).read_text("utf-8")
        text, count = re.subn(r"^(IMAGES, .* = ).*", rf"\g<1>{sizes}", text, flags=re.MULTILINE)
        assert count == 1
        exec(text, variables := {})
        return variables | variables["results"].to_dict()["models"]

    return run


def test_own_fit(example):
    found = example("own_fit.py", "128, 2")
    assert (
        found["blurred"].history.history["blur_sigma"][0] > 0
        and found["curriculum"]["corruptions"]["cells"] == 15
    )


def test_vit(example):
    found = example("vit_prelayernorm.py", "32, 1")
    assert (
        "ecpe" in found["pre"]
        and vac.load_model(found["runs"]["pre"]).get_layer("embedding").patch_norm == "pre"
    )


def test_field_to_phone(example):
    found = example("field_to_phone.py", "1200, 6, 240")
    old, new = (found[f"{name}.tflite"]["field"]["night"]["error"] for name in ("old", "new"))
    assert new < old


def test_the_notebook_has_the_same_steps():
    cells = json.loads((ROOT / "examples/harden.ipynb").read_text("utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    script = ast.parse((ROOT / "examples/field_to_phone.py").read_text("utf-8"))
    # The script starts with its docstring, and each shows the results in its own way.
    assert list(map(ast.dump, ast.parse(code).body[:-2])) == list(map(ast.dump, script.body[1:-2]))


def test_ci_gate_fails_a_worse_model(colour_model, npz, tmp_path):
    colour_model().save(tmp_path / "good.keras")
    colour_model(gain=-1).save(tmp_path / "bad.keras")
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": "",
    }
    arguments = ["sh", ROOT / "examples/ci_gate.sh", "good.keras", "bad.keras", npz]
    assert subprocess.call(arguments, cwd=tmp_path, env=os.environ | environment) == 1
    assert "worse than the baseline in mCE" in (tmp_path / "gate/summary.md").read_text()


def test_every_python_block_of_the_readme(colour_model, photos, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos(tmp_path / "photos", count=4)
    (tmp_path / "photo.jpg").write_bytes(tf.io.encode_jpeg(pictures(3)[0][2]).numpy())
    (model := colour_model()).compile(
        "sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    variables = {
        "model": model,
        "train_ds": tf.data.Dataset.from_tensor_slices(pictures(6)).batch(6),
    }
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    for block in blocks:
        exec(block, variables)
    assert len(blocks) >= 4 and variables["answer"]["class_name"].numpy().tolist() == [b"red"]
