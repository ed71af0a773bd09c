"""A case's input files: where each comes from, and where it lands in the workspace."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from skilleval._core.paths import MatchedPath, relative_path
from skilleval._io.files import CLUTTER
from skilleval._io.text import encode
from skilleval._parsing.document import Node
from skilleval._parsing.reading import exists, local_path, locate
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.keys import Fields, each_of, is_scalar

# "evals\files\tea.csv" is valid JSON, but for a form feed and a tab.
_SWALLOWED_BACKSLASHES = str.maketrans({"\b": "/b", "\f": "/f", "\n": "/n", "\r": "/r", "\t": "/t"})


class Fixtures:
    """Reads the fixtures of one case. Relative paths start from the first of `folders` that has them."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._placed: dict[str, Path | bytes] = {}
        self._unplaced: list[Path] = []

    def read(self, fields: Fields, prompt: str) -> dict[str, Path | bytes]:
        for name in fields.present(*keys.FILES):
            for item in each_of(fields.use(name)):
                self._add(item)
        for name, node in fields.present(*keys.FIXTURES).items():
            # These keys may hold a label, such as "empty", in place of a path.
            if all(map(self._is_path, each_of(node))):
                for item in each_of(fields.use(name)):
                    self._add_workspace(item) if name == "workspace" else self._add(item)
        named = {source: source for source in self._unplaced if not isinstance(source, MatchedPath)}
        sources = [named.get(source, source) for source in dict.fromkeys(self._unplaced)]
        for target, source in zip(_targets(sources, prompt), sources, strict=True):
            self._place(fields.node, target, source)
        for setup in fields.present("setup").values():
            if setup.is_mapping and fields.apply("setup"):
                self._add_setup(setup)
        return self._placed

    def _add_setup(self, setup: Node) -> None:
        """A `setup` block: the files that it lists and, with `copy_test_files`, those beside the eval file."""
        fields = Fields(setup)
        for file in each_of(fields.use("files")):
            if file.is_mapping:
                self._add_object(file)
            else:
                file.leave_out('this file is not given to the agent. Give it a "path", and a "source" or "content".')
        if fields.use("copy_test_files").flag():
            for child in sorted(setup.path.parent.iterdir()):
                if child != setup.path and child.name not in CLUTTER:
                    self._placed.setdefault(child.name, MatchedPath(child))
        for node in filter(keys.is_filled, fields.unused().values()):
            node.leave_out("this is not done before the case. Use a before_each hook.")

    def _source(self, text: str) -> Path:
        return locate(text.strip(" \n").translate(_SWALLOWED_BACKSLASHES), self._folders)

    def _is_path(self, node: Node) -> bool:
        text = (node.text() or "").strip() if is_scalar(node) else ""
        return bool(text) and (exists(self._source(text)) or bool(re.fullmatch(r"[\w.-]+([/\\][\w.-]*)+", text)))

    def _add(self, node: Node) -> None:
        if node.is_mapping:
            self._add_object(node)
        elif (text := node.text() or "").strip():
            source = self._source(text)
            self._unplaced += ("*" in text and not exists(source) and self._matches(text)) or [source]

    def _matches(self, pattern: str) -> list[Path]:
        for folder in self._folders:
            with suppress(ValueError, OSError, RecursionError):
                if found := glob.glob(str(local_path(pattern)), root_dir=folder):  # noqa: PTH207
                    return [MatchedPath(os.path.normpath(folder / match)) for match in sorted(found)]
        return []

    def _add_object(self, node: Node) -> None:
        fields = Fields(node)
        content = next(iter(fields.present("content", "contents", "text").values()), None)
        source = fields.text("src", "source", "from")
        target = fields.text("dest", "destination", "target", "to")
        path = fields.text("path", "file", "filename", "name")
        if content is not None and content.is_set and (name := target or path):
            if (encoding := fields.text("encoding")) and encoding.lower() not in ("utf-8", "utf8", "text"):
                node["encoding"].complain("inline content must be text. Save it as a file, and give its path.")
            self._place(node, name, _content(content))
        elif source and (name := target or path):
            self._place(node, name, self._source(source))
        elif path and target:
            self._place(node, target, self._source(path))
        elif only := source or path:
            self._unplaced.append(self._source(only))
        elif content is not None or target:
            node.complain('this file has no name or no source. Give it a "path".')
        else:
            for name, field in node.fields().items():
                self._place(field, name, self._source_or_content(name, field))

    def _source_or_content(self, name: str, node: Node) -> Path | bytes:
        """{"menu.csv": "files/menu.csv"} names a file, and {"menu.csv": "oolong,3"} is one."""
        text = (node.text() or "") if is_scalar(node) else ""
        if re.fullmatch(r"[\w./\\ -]*\w/?", text):
            suffix = local_path(name).suffix
            if exists(self._source(text)) or (suffix and text.endswith(suffix) and " " not in text):
                return self._source(text)
        return _content(node)

    def _add_workspace(self, node: Node) -> None:
        folder = self._source(node.text() or "")
        try:
            children = sorted(entry for entry in folder.iterdir() if entry.name not in CLUTTER)
        except (OSError, ValueError):
            self._unplaced.append(folder)
            return
        for child in children:
            self._place(node, child.name, MatchedPath(child))

    def _place(self, node: Node, target: str, source: Path | bytes) -> None:
        try:
            name = relative_path(target)
        except ValueError as error:
            node.complain(str(error))
            return
        if self._placed.setdefault(name, source) != source:
            node.complain(f'two files would both be "{name}" in the workspace. Rename one.')


def _content(node: Node) -> bytes:
    if node.is_list or node.is_mapping:
        return encode(json.dumps(node.plain(), ensure_ascii=False, indent=2))
    return encode(node.text() or "")


def _targets(sources: Sequence[Path], prompt: str) -> list[str]:
    """Each file goes where the prompt says it is. If the prompt leaves some out, they all keep their layout."""
    paths = [source.parts[1:] for source in sources]
    text = prompt.replace("\\", "/")
    starts = [_mentioned_from(parts, text) for parts in paths]
    targets = ["/".join(parts[start:]) for parts, start in zip(paths, starts, strict=True)]
    if None not in starts and len(set(targets)) == len(targets):
        return targets
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    cut = min([shared, *(start for start in starts if start is not None)])
    return ["/".join(parts[cut:]) for parts in paths]


def _mentioned_from(parts: tuple[str, ...], prompt: str) -> int | None:
    """Where the longest relative path in the prompt that leads to this file starts among its parts."""
    for start, part in enumerate(parts):
        if part not in prompt:
            continue
        rest = f"/(?:{re.escape(parts[start + 1])})?" if start + 1 < len(parts) else ""
        if re.search(rf"(?<![\w./~-])(?:\./)?{re.escape(part)}{rest}(?![\w-]|\.\w)", prompt, re.ASCII):
            return start
    return None
