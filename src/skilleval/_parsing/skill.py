"""A skill: a folder with a SKILL.md."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from attrs import field, frozen

from skilleval._core.errors import ConfigError, Problem, raise_problems
from skilleval._core.paths import absolute, relative_path, safe_name
from skilleval._io.files import StrPath, display_path, file_sha256, source_files
from skilleval._io.memory_files import kept, name_faults, write_files
from skilleval._io.text import decode, encode
from skilleval._parsing.frontmatter import FrontMatter, field_text, split_front_matter
from skilleval._parsing.reading import read_text

_SPEC_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_MAX_LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}
_SHORTEST_QUOTE = 20
_SKILL_FILES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
_LINK = re.compile(r"(?:(?<![\w./-])|(?<=SKILL_DIR\}/))(?:\./)?((?:\.\./)++[\w./%-]*\w)")
_VALID_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")
_CALLABLE_NAME = re.compile(r"[^\W_]+([-._][^\W_]+)*")


@frozen(kw_only=True)
class Skill:
    """An Agent Skill: a folder with a SKILL.md. Make one with `Skill.load` or `Skill.from_files`.

    Attributes:
        name: The name in the front matter, or else the folder's name.
        description: The description in the front matter.
        body: The instructions that follow the front matter.
        path: The skill's folder.
        problems: Each way in which it breaks the Agent Skills format, with the line and the fix. None of them stops a
            run.
    """

    name: str
    description: str
    body: str = field(repr=False)
    path: Path
    problems: tuple[Problem, ...] = field(default=(), repr=False)

    @classmethod
    def load(cls, path: StrPath) -> Skill:
        """Reads a skill. It accepts whatever an agent would, such as a description with an unquoted colon.

        Args:
            path: The skill's folder, or its SKILL.md.

        Returns:
            The skill.

        Raises:
            ConfigError: There is no SKILL.md, or it cannot be read.
        """
        given = absolute(path)
        file = given if given.is_file() else skill_file(given)
        if file is None:
            fault = "has no SKILL.md" if given.is_dir() else "does not exist"
            raise ConfigError(
                Problem(f"{fault}. Give the folder that holds the skill's SKILL.md.", display_path(given))
            )
        text = read_text(file)
        front = split_front_matter(text)
        faults = sorted([*front.faults, *_format_violations(front, file, text)])
        return cls(
            name=field_text(front.fields.get("name")) or file.parent.name,
            description=field_text(front.fields.get("description")),
            body=front.body.strip("\n"),
            path=kept(file.parent),
            problems=tuple(Problem(message, display_path(file), line) for line, message in faults),
        )

    @classmethod
    def from_files(cls, files: Mapping[str, str | bytes]) -> Skill:
        """Makes a skill from the content of its files. It has no plugin, project or repository around it.

        The files are in a private temporary folder, which is removed when nothing refers to the skill any longer.
        Nothing is screened here: give a stranger's skill to `Config.from_dict`.

        Args:
            files: Each file's name, such as "SKILL.md" or "scripts/run.py", and its text or bytes. All may be in one
                folder, as in an archive. A file that starts with "#!" is executable.

        Returns:
            The skill.

        Raises:
            ConfigError: There is no SKILL.md, or a name or a content cannot be a file of the skill.
        """
        contents = _checked_files(files)
        folder = next(iter(contents), "").partition("/")[0]
        if not all(name.startswith(f"{folder}/") for name in contents):
            text = decode(next((contents[name] for name in _SKILL_FILES if name in contents), b""))
            folder = _slug(field_text(split_front_matter(text).fields.get("name")))
            contents = {f"{folder}/{name}": content for name, content in contents.items()}
        if not any(f"{folder}/{name}" in contents for name in _SKILL_FILES):
            raise ConfigError('there is no SKILL.md among the files. Add it, as in {"SKILL.md": "---\\nname: ..."}.')
        return cls.load(write_files(contents, folder))

    @property
    def slug(self) -> str:
        """The name of the folder that it is installed as, which is what agents call it by."""
        return _slug(self.name)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 over its files, without evals/ and stored runs. A run's digest is over what the agent got."""
        return digest_of(skill_files(self.path))

    def __fspath__(self) -> str:
        return str(self.path)


@frozen
class SkillCopy:
    """The folder of an edited copy of a skill, which is to run in the place of the `original` folder."""

    path: Path
    original: Path

    def __fspath__(self) -> str:
        return str(self.path)


def _slug(name: str) -> str:
    if _CALLABLE_NAME.fullmatch(name):
        return safe_name(name)
    return safe_name("-".join(re.findall(r"[^\W_]+", name.lower())) or "skill")


def _checked_files(files: Mapping[str, str | bytes]) -> dict[str, bytes]:
    if not isinstance(files, Mapping):
        raise ConfigError(f"A skill's files must be a mapping from name to content, not {type(files).__name__}.")
    paths, problems = {}, []
    for name, content in files.items():
        try:
            paths[name] = relative_path(name)
        except ValueError:
            fix = 'Give one such as "scripts/run.py".'
            problems.append(Problem(f"this is not the name of a file inside the skill. {fix}", key=str(name)))
        if not isinstance(content, str | bytes):
            problems.append(Problem(f"the content must be text or bytes, not {type(content).__name__}.", key=str(name)))
    raise_problems([*problems, *(Problem(fault, key=str(name)) for name, fault in name_faults(paths))])
    return {paths[name]: encode(content) if isinstance(content, str) else content for name, content in files.items()}


def upward_links(body: str) -> list[str]:
    """The paths in a skill's text that start by leaving its folder, such as ../../references/heat.md."""
    return list(dict.fromkeys(posixpath.normpath(link.replace("%20", " ")) for link in _LINK.findall(body)))


def skill_file(folder: Path) -> Path | None:
    """The folder's SKILL.md, in any of its usual spellings."""
    return next((folder / name for name in _SKILL_FILES if os.path.isfile(folder / name)), None)  # noqa: PTH113


def quotes_skill(text: str, skill: Skill) -> bool:
    """Whether a text holds the skill's instructions, however its lines are numbered, indented or ended."""
    lines = [line.strip() for line in skill.body.split("\n") if line.strip()]
    if sum(map(len, lines)) < _SHORTEST_QUOTE:
        # So little could be anywhere, as in the right answer.
        lines += [skill.description, "name:"]
    return all(line in text for line in lines)


def is_record(folder: Path) -> bool:
    """Whether a folder is a run, a runs folder, a history or a virtual environment."""

    def contains(name: str) -> bool:
        return os.path.exists(folder / name)  # noqa: PTH110

    is_run = contains("suite.json") and contains("run.json")
    return is_run or contains(".broker") or contains("pyvenv.cfg") or (contains("history.json") and contains("runs"))


def skill_files(folder: Path) -> dict[str, Path]:
    """A skill's files by relative name, without evals/ and stored runs. `Admission` decides which an agent gets."""
    evals = (folder / "evals").resolve()

    def skip(path: Path) -> bool:
        return path.resolve().is_relative_to(evals) or (path.is_dir() and is_record(path))

    files = dict(source_files(folder, skip))
    return {"SKILL.md" if name.upper() == "SKILL.MD" else name: path for name, path in files.items()}


def digest_of(files: Mapping[str, Path]) -> str:
    """A SHA-256 over the names and contents of `files`."""
    listing = "".join(f"{name}\0{file_sha256(path)}\n" for name, path in sorted(files.items()))
    return hashlib.sha256(encode(listing)).hexdigest()


def _format_violations(front: FrontMatter, file: Path, text: str) -> Iterator[tuple[int, str]]:
    """The line and message for each way in which the file breaks the Agent Skills format."""
    fields, lines = front.fields, text.split("\n")
    if file.name != "SKILL.md":
        yield 1, "rename the file to SKILL.md."
    if not fields and not front.faults:
        yield 1, 'there is no front matter. Start with name and description between two "---" lines.'
        return
    for key in ("name", "description"):
        if not field_text(fields.get(key)):
            yield fields[key].line if key in fields else 1, f"{key} is missing. Add it to the front matter."
    for key, value in fields.items():
        if key not in _SPEC_KEYS:
            yield (
                value.line,
                f"{key} is not in the Agent Skills format. Some agents read it; others expect it under metadata.",
            )
        elif key == "metadata":
            if not isinstance(value.data, dict) or any(
                isinstance(item.data, dict | list) for item in value.data.values()
            ):
                yield value.line, "metadata must map names to plain text. Flatten it."
        elif isinstance(value.data, dict | list):
            yield value.line, f"{key} must be one piece of text. Put it in quotes, with spaces between items."
        elif key in _MAX_LENGTHS and len(field_text(value)) > _MAX_LENGTHS[key]:
            yield value.line, f"{key} has {len(field_text(value)):,} characters. Shorten it to {_MAX_LENGTHS[key]:,}."
    if name := field_text(fields.get("name")):
        if not _VALID_NAME.fullmatch(name) or name != name.lower():
            yield fields["name"].line, f'name "{name}" must be lower-case words joined by single hyphens.'
        elif name != file.parent.name:
            yield (
                fields["name"].line,
                f'name "{name}" differs from the folder "{file.parent.name}". Rename one.',
            )
    if description := field_text(fields.get("description")):
        line = fields["description"].line
        if re.search(rf"{re.escape(description[-40:])}[ \t]+#", lines[min(line, len(lines)) - 1]):
            yield line, 'description is cut at " #", which starts a YAML comment. Put it in quotes.'
