"""How results show themselves. Each method is a lazy call into _report."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skilleval._core.data import Serializable
from skilleval._core.errors import missing_extra

if TYPE_CHECKING:
    import pandas


def as_dataframe(records: list[dict[str, Any]]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError:
        raise missing_extra("pandas", "to_dataframe()") from None
    return pandas.DataFrame(records)


class Displayed:
    """Prints as text, shows as HTML in a notebook, and gives its records as a DataFrame."""

    __slots__ = ()

    def to_records(self) -> list[dict[str, Any]]:
        """Returns its data as flat rows, with one dict for each row."""
        raise NotImplementedError

    def to_dataframe(self) -> pandas.DataFrame:
        """Returns `to_records()` as a pandas DataFrame. Needs the `pandas` extra."""
        return as_dataframe(self.to_records())

    def __str__(self) -> str:
        from skilleval import _report

        return _report.text(self)

    def _repr_html_(self) -> str:
        from skilleval import _report

        return _report.notebook(self)


class Reported(Displayed, Serializable):
    """A result that has an HTML report."""

    __slots__ = ()

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Writes the report as one HTML file that needs no server and no network.

        Args:
            path: The file to write. An existing file is replaced.

        Returns:
            The absolute path of the file.

        Raises:
            ConfigError: The file cannot be written.
        """
        from skilleval import _report

        return _report.write(self, path)

    def show(self, *, height: int = 720) -> object:
        """Shows the report in a notebook, where a click on a trial opens its transcript.

        To keep the notebook small, it holds about 400 trials, 1.5 MB of text, 1 MB of images and 0.5 MB of downloads,
        and says what it leaves out. Cases that got worse or failed come first. The figures count every case.

        Args:
            height: The height of the frame that holds the report, in pixels.

        Returns:
            The frame. Jupyter displays it at once. In another notebook, make it the last value of the cell.
        """
        from skilleval import _report

        return _report.show(self, height)
