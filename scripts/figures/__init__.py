"""The docs' tables, as Markdown, from the files in results/."""

from pathlib import Path
from statistics import fmean, stdev

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "results"


def grid(header: list[str], rows: dict[str, list[str]], text_columns: int = 1) -> str:
    """Figures are aligned to the right."""
    figure_columns = len(header) - text_columns
    alignments = "|" + "---|" * text_columns + "--:|" * figure_columns
    lines = [_line(header), alignments]
    for name, cells in rows.items():
        lines.append(_line([name, *cells]))
    return "\n".join(lines)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def spread(values: list[float]) -> str:
    """The mean, and the standard deviation if there are several values."""
    mean = f"{fmean(values):.1f}"
    if len(values) == 1:
        return mean
    return f"{mean} ± {stdev(values):.1f}"
