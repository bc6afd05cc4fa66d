"""The imports follow the table in docs/development.md."""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "keras_vac"


def imports():
    """Each module's path within the package, with the parts of every name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, f"{origin}{alias.name}".split(".")) for alias in node.names)


def test_a_module_imports_only_from_those_listed_before_it():
    layout = (
        (ROOT / "docs/development.md")
        .read_text("utf-8")
        .partition("## Layout")[2]
        .partition("\n## ")[0]
    )
    first_cells = " ".join(re.findall(r"^\| (`.+?) \|", layout, re.MULTILINE))
    order = re.findall(r"`(\w+)(?:/|\.py)`", first_cells)
    assert set(order) == {
        path.stem for path in PACKAGE.glob("?[a-z]*") if path.is_dir() or path.suffix == ".py"
    }
    backwards = [
        (module, name)
        for module, name in imports()
        if module[0] in order
        and name[0] == "keras_vac"
        and set(name[1:2]) & set(order[order.index(module[0]) + 1 :])
    ]
    assert backwards == []


def test_the_parts_that_need_no_tensorflow_do_not_import_it():
    parts = {module[0] for module, name in imports() if name[0] == "tensorflow"}
    assert parts == {"_utils", "augment", "curriculum", "formats", "images", "serving", "training"}
