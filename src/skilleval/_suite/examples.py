"""The example skills that ship with skilleval."""

from __future__ import annotations

from pathlib import Path

from attrs import frozen

from skilleval._core.data import Serializable
from skilleval._core.errors import ConfigError, Problem
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath, display_path, source_files

_PACKS = Path(__file__).with_name("example_packs")


@frozen
class InstalledExamples(Serializable):
    """The result of `install_examples`.

    Attributes:
        folder: The folder that holds the examples.
        written: How many files were written.
        left: How many files existed already, and were not changed.
    """

    folder: Path
    written: int
    left: int

    def __str__(self) -> str:
        left = f" Left {pluralize(self.left, 'existing file')} in place." if self.left else ""
        return f"Wrote {pluralize(self.written, 'file')} to {display_path(self.folder)}.{left}"


def install_examples(folder: StrPath = "skills") -> InstalledExamples:
    """Copies six small skills into a folder. Each has a main case, an edge case and an unrelated prompt.

    The skills are `json-response`, `readme-writer`, `log-summarizer`, `sql-writer`, `receipt-extractor` and
    `json-response-sabotaged`. The last one fails its cases on purpose: run it with `check(expect_fail=True)`.

    Args:
        folder: Where to put them. A file that exists is never replaced, so delete it to get the original back.

    Returns:
        The folder, and how many files were written.

    Raises:
        ConfigError: The folder cannot be written to.
    """
    target = Path(folder).absolute()
    try:
        wrote = [_copy_if_new(source, target / name) for name, source in source_files(_PACKS)]
    except OSError as error:
        place = display_path(Path(error.filename or target))
        raise ConfigError(Problem(f"cannot be written to: {error.strerror}. Choose another folder.", place)) from None
    return InstalledExamples(target, written=sum(wrote), left=wrote.count(False))


def _copy_if_new(source: Path, target: Path) -> bool:
    data = source.read_bytes()
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = target.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(data)
    except BaseException:
        target.unlink()  # Half a file would be left in place by every later call.
        raise
    return True
