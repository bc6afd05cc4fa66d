"""Rewrite the tables and plots of the docs from the files in results/.

python scripts/write_figures.py

A table stands between `<!-- table: NAME ARGUMENTS -->` and `<!-- end -->`, in any page of the docs
or a model's card.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.table import as_markdown
from figures import RESULTS, ROOT
from figures.field import field, field_headline
from figures.owners import owners
from figures.photographs import flowers, headline, rare_classes
from figures.robust import by_group
from figures.rows import paper
from figures.studies import results_of, robustness, shipped, sweep

from keras_vac.report.page import save_plots

PLOTS = {
    "curriculum": ["headline", "corruptions"],
    "vit": ["contrast", "ecpe"],
}
_TABLE = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def speed() -> str:
    return as_markdown(json.loads((RESULTS / "speed.json").read_text())["contests"])


TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table
    for table in (
        *(
            headline,
            flowers,
            owners,
            field,
            field_headline,
            rare_classes,
            shipped,
            by_group,
        ),
        *(robustness, sweep, paper, speed),
    )
}


def pages() -> list[Path]:
    return [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("saved_models/*/README.md")]


def with_fresh_tables(text: str) -> str:
    def fresh(match: re.Match[str]) -> str:
        name, *arguments = match[2].split()
        return f"{match[1]}{TABLES[name](*arguments)}\n{match[3]}"

    return _TABLE.sub(fresh, text)


def main() -> None:
    for page in pages():
        page.write_text(with_fresh_tables(page.read_text("utf-8")), "utf-8")
    for study, names in PLOTS.items():
        with tempfile.TemporaryDirectory() as folder:
            save_plots(results_of(study), folder)
            for name in names:
                shutil.copy(
                    Path(folder, f"{name}.png"), ROOT / "docs" / "images" / f"{study}_{name}.png"
                )


if __name__ == "__main__":
    main()
