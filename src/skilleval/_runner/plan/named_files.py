"""The project's files that hooks, tools and commands name. They shape the agent's work, though nothing stages them.

The search goes by text and runs nothing. It may find a file that is never read, and then reuse only does less.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skilleval._io.files import read_regular, repository_root, source_files
from skilleval._io.scripts import is_script, python_files
from skilleval._io.text import decode
from skilleval._runner.plan.fingerprints import read_code
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan
from skilleval.backends._base import arguments_of

_LONGEST_SCRIPT = 200_000
_MOST_BYTES = 50_000_000
"""A larger file or folder goes by sizes and times, since every run hashes it."""
_MOST_FILES = 20_000
"""A folder with more is not read to its end, and so never counts as the same."""
_NOT_INPUT = frozenset({".git", ".broker", "node_modules", "site-packages"})
_SHELL_NOISE = re.compile(r"^\s*#.*|(>>?|\btee( -a)?) *(\$\([^)]*\)|[^\s;|&)])+", re.MULTILINE)
"""A comment, or a file that is written."""
_IN_WORKSPACE = re.compile(r"\$\{?(CASE_WORKSPACE|CASE_SOURCE_DIR|AGENT_EVAL_WORKSPACE|CLAUDE_PROJECT_DIR)\b[^\s;|&)]*")
_UNKNOWN_FOLDER = re.compile(r"""(\$\w+|[)}`])["']?/""")
"""The end of a variable or a substitution that a path starts with."""
_SHELL_WORD = re.compile(r""""([^"$\n]+)"|'([^'\n]+)'""")
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
_WORD = re.compile(r"""[^\s"'`;|&<>(){}=,]+""")


def named_files(hasher: Hasher, plan: Plan) -> dict[str, str]:
    """A path in the project -> a hash of that file or folder."""
    search = _Search(plan.provenance.root, plan.provenance.source)
    functions: list[object] = [tool.function for tool in plan.setup.tools]
    for phase in ("before_all", "before_each", "before_step"):
        for hook in plan.hooks.get(phase, ()):
            functions += [hook.command] if callable(hook.command) else []
            for command in _texts_in([hook.command, hook.condition]):
                search.in_shell(command, search.folders, runs_in_project=phase == "before_all")
    settings: list[object] = [
        request.settings.agent_settings
        for spec in plan.job_specs
        for request in (spec.request, *(step.request for step in spec.steps))
    ]
    for arguments in map(arguments_of, plan.setup.backends):
        settings += [arguments.get("settings"), arguments.get("command")]
    for command in set(_texts_in(settings)):
        search.in_shell(command, search.folders, runs_in_project=False)
    search.in_functions(hasher, [function for function in functions if function])
    return {path.relative_to(search.project).as_posix(): _digest(hasher, path) for path in sorted(search.found)}


class _Search:
    """Follows paths from commands and code to files, and from the scripts among them to more files."""

    def __init__(self, root: Path, config_file: Path | None) -> None:
        self._root = root.resolve()
        self.project = repository_root(self._root) or self._root
        self.folders = [self._root, *([config_file.resolve().parent] if config_file else [])]
        """Where a path may start."""
        self.found: set[Path] = set()

    def in_shell(self, text: str, folders: Sequence[Path], *, runs_in_project: bool) -> None:
        text = _IN_WORKSPACE.sub("", _SHELL_NOISE.sub("", text))
        runs_in_project = runs_in_project or bool(re.search(r"\b(cd|pushd) ", text))
        text = _UNKNOWN_FOLDER.sub(" @/", text)
        quoted = ("".join(groups) for groups in _SHELL_WORD.findall(text))
        for word in {*_WORD.findall(text), *quoted}:
            # In a trial, a bare word such as "src" is in the workspace.
            is_in_project = runs_in_project or word.startswith(("@/", "/"))
            self._add(word.removeprefix("@/"), folders, only_scripts=not is_in_project)

    def in_functions(self, hasher: Hasher, functions: Sequence[object]) -> None:
        reader = read_code(hasher, {str(number): function for number, function in enumerate(functions)}, is_agent=True)
        own_files = {path.resolve() for path in reader.code_files}
        own_names = {str(path) for path in (*reader.code_files, *own_files)}
        folders = list({*self.folders, Path.cwd().resolve(), *(path.parent for path in own_files)})
        self._in_strings([text for text in reader.texts if text not in own_names], folders)

    def _in_strings(self, strings: Sequence[str], folders: Sequence[Path]) -> None:
        for string in strings:
            self._add(string.removeprefix("/"), folders)  # the end of f"{ROOT}/data"
            self._add(string, folders)
            if re.search(r"[/.]\w", string):
                self.in_shell(string, folders, runs_in_project=False)

    def _add(self, word: str, folders: Sequence[Path], *, only_scripts: bool = False) -> None:
        # What stands before a variable is a folder, and any of its files may be meant.
        word = word[: word.rfind("/", 0, word.index("$")) + 1] if "$" in word else word
        for folder in folders if word and "\n" not in word else ():
            if "*" not in word and not os.path.lexists(os.path.join(folder, word)):  # noqa: PTH118
                continue  # Most words are no path, and a mock may hold many.
            with suppress(OSError, ValueError):
                whole = Path(os.path.normpath(folder / word))
                is_pattern = "*" in word and "**" not in word and whole.is_relative_to(self.project)
                names = glob.glob(word, root_dir=folder) if is_pattern and re.search(r"\w", word) else [word]  # noqa: PTH207
                for path in ((folder / name).resolve() for name in names):
                    if self._is_new_input(path, folders) and (not only_scripts or _is_script(path)):
                        self.found.add(path)
                        self._in_file(path)

    def _is_new_input(self, path: Path, folders: Sequence[Path]) -> bool:
        """A folder that paths start from, such as the project, is named to reach its parts and not to be read whole."""
        if path in self.found or not path.is_relative_to(self.project) or not (path.is_file() or path.is_dir()):
            return False
        inner = (place for place in (path, *path.parents) if place.is_relative_to(self.project))
        return not any(folder.is_relative_to(path) for folder in folders) and not any(map(_is_no_input, inner))

    def _in_file(self, path: Path) -> None:
        if not _is_script(path):
            return
        text, folders = decode(read_regular(path, _LONGEST_SCRIPT) or b""), [*self.folders, path.parent]
        if path.suffix in (".sh", ".bash") or re.match(r"#!.*sh\b", text):
            self.in_shell(text, folders, runs_in_project=False)
        else:
            modules = map(str, python_files([path]))
            self._in_strings([*modules, *(string for _, string in _QUOTED.findall(text))], folders)


def _is_script(path: Path) -> bool:
    return path.is_file() and is_script(path)


def _is_no_input(path: Path) -> bool:
    """A log, installed packages or a stored run."""
    is_run = (path / "run.json").is_file() and (path / "suite.json").is_file()
    return path.name in _NOT_INPUT or path.suffix == ".log" or is_run or (path / "pyvenv.cfg").is_file()


def _digest(hasher: Hasher, path: Path) -> str:
    try:
        files = dict(islice(source_files(path, _is_no_input), _MOST_FILES + 1)) if path.is_dir() else {"": path}
        if len(files) > _MOST_FILES:
            return os.urandom(8).hex()
        sizes = {name: (status.st_size, status.st_mtime_ns) for name, file in files.items() for status in [file.stat()]}
        return hasher.digest(sizes if sum(size for size, _ in sizes.values()) > _MOST_BYTES else files)
    except OSError:
        return "unreadable"


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
