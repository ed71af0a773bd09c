"""The whole report in a notebook cell."""

from __future__ import annotations

import sys
from typing import Any

from skilleval._core.errors import ConfigError
from skilleval._io.text import encode
from skilleval._report.document import document
from skilleval._report.limits import NOTEBOOK
from skilleval._report.markup import render

_LEAST_HEIGHT = 200


class Frame:
    """A report in a frame of its own, as any notebook can display it."""

    def __init__(self, subject: object, height: int) -> None:
        if not isinstance(height, int) or height < _LEAST_HEIGHT:
            raise ConfigError(f"height must be a whole number of pixels, {_LEAST_HEIGHT} or more, not {height!r:.60}.")
        # A notebook is saved as UTF-8, which a lone surrogate would break.
        self._html = encode(render("frame.html", page=str(document(subject, NOTEBOOK)), height=height)).decode()
        self._text = encode(str(subject)).decode()
        self._shown_in_cell: int | None = None

    def display(self) -> None:
        """Displays it now, if IPython is running. Other notebooks display the value of a cell."""
        shell = _ipython_shell()
        if shell is None:
            return
        self._publish(shell)
        self._shown_in_cell = shell.execution_count

    def _ipython_display_(self) -> None:
        """A cell that ends in `show()` has this as its value, and must not display it a second time."""
        shell = _ipython_shell()
        if shell is not None and shell.execution_count != self._shown_in_cell:
            self._publish(shell)

    def _publish(self, shell: Any) -> None:
        shell.display_pub.publish({"text/html": self._html, "text/plain": self._text})

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return self._text


def _ipython_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None
