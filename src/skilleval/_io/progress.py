"""A progress bar for terminals and notebooks."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import Any


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_watched() -> bool:
    """Whether a person is likely to be looking at this process's output."""
    return in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


def load_progress_bar() -> None:
    """Does the imports of a first bar, which block."""
    from tqdm import tqdm

    tqdm.get_lock()  # type: ignore[no-untyped-call, unused-ignore]


def progress_bar(**options: Any) -> Any:
    """A tqdm bar: a widget where the notebook can show one, and text elsewhere."""
    if in_notebook() and find_spec("ipywidgets"):
        from tqdm.notebook import tqdm as widget

        return widget(**options)
    from tqdm import tqdm

    # A notebook paints stderr red.
    return tqdm(file=sys.stdout if in_notebook() else sys.stderr, dynamic_ncols=True, **options)


def announce(message: str) -> None:
    """Tells the user something they should know before time or money is spent."""
    stream = sys.stdout if in_notebook() else sys.stderr
    if stream is not None:
        stream.write(f"skilleval: {message}\n")
        stream.flush()
