"""What `evaluate` returns."""

import copy
from pathlib import Path
from typing import Any

from keras_vac import report
from keras_vac.files import PathLike


class Results:
    """Prints as a table, and shows as one in a notebook."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content

    def to_dict(self) -> dict[str, Any]:
        """The content of `results.json`. Errors are percentages."""
        return copy.deepcopy(self._content)

    def save(self, folder: PathLike) -> None:
        """Write `results.json`, `results.csv` and `report.html` into `folder`."""
        report.write_report(self._content, Path(folder).expanduser())

    def __repr__(self) -> str:
        return report.text_table(self._content)

    def _repr_html_(self) -> str:
        return report.html_table(self._content)
