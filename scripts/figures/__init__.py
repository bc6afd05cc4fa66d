"""The docs' tables, as Markdown, from the files in results/."""

from pathlib import Path
from statistics import fmean, stdev

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "results"


def grid(header: list[str], rows: dict[str, list[str]], text_columns: int = 1) -> str:
    """Figures are aligned to the right."""
    lines = [
        f"| {' | '.join(cells)} |"
        for cells in [header, *([name, *cells] for name, cells in rows.items())]
    ]
    return "\n".join(
        [lines[0], "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns), *lines[1:]]
    )


def spread(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
