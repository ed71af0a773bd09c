"""What `optimize` edits: its texts, which edits to them are allowed, and how a version is run."""

from __future__ import annotations

import difflib
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from attrs import frozen

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, suggest
from skilleval._io.files import StrPath
from skilleval._io.sync import in_thread
from skilleval._io.text import decode, encode, text_or_bytes
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._parsing.skill import SkillCopy
from skilleval._record.run import Run
from skilleval._runner.runner import Runner
from skilleval._suite.config import Config
from skilleval._suite.templates import case_fields, render
from skilleval.improve._author import TEXT
from skilleval.improve._inspecting import agent_files
from skilleval.improve._reading import MOST_CHARACTERS, by_relevance, docs_among
from skilleval.improve._skill_text import SKILL_FILE, front_fields, head_and_body, with_description, write_copy
from skilleval.models._json_reply import closed_object

Target: TypeAlias = Literal["skill", "description", "docs", "prompt"]
Texts: TypeAlias = Mapping[str, str]
"""One version: a file's name, or "prompt", -> its text."""

PROMPT = "prompt"

_LONGEST_DESCRIPTION = 1024
_BOM = b"\xef\xbb\xbf"


@frozen(kw_only=True)
class Source:
    """One of the user's files, as it was at the start."""

    path: Path
    content: bytes

    def encoded(self, text: str) -> bytes:
        """With the line ends and the byte order mark that it had."""
        if text == decode(self.content):
            return self.content
        is_crlf = self.content.count(b"\r\n") * 2 > self.content.count(b"\n")
        return _BOM * self.content.startswith(_BOM) + encode(text.replace("\n", "\r\n") if is_crlf else text)


@frozen(kw_only=True)
class Subject:
    """The texts that `optimize` edits, and what it needs to run a version of them."""

    target: Target
    config: Config
    original: Texts
    sources: Mapping[str, Source]
    snapshot: Mapping[str, Path]
    """A copy of all that the agent gets, so that a change to the user's files cannot reach a job under way."""
    folder_name: str
    scratch: Path

    @property
    def schema(self) -> dict[str, Any]:
        if self.target == "description":
            return closed_object(summary=TEXT, description=TEXT)
        edit = closed_object(file={"type": "string", "enum": list(self.original)}, old=TEXT, new=TEXT)
        return closed_object(summary=TEXT, edits={"type": "array", "items": edit})

    @property
    def identity(self) -> Texts:
        """What a resumed job must find unchanged. A skill's other files are in the revision of each of its runs."""
        return {SKILL_FILE: self.original[SKILL_FILE]} if self.target == "skill" else self.original

    @property
    def unshown(self) -> list[str]:
        """The files of a skill that the proposer knows only by name."""
        if self.target != "skill":
            return []
        return [name for names in by_relevance(self.snapshot) for name in names if name not in self.original]

    def edited(self, texts: Texts, answer: Mapping[str, Any]) -> Texts:
        """Raises ValueError, in words that are fit for the proposer, for an edit that cannot be made."""
        result = dict(texts)
        if self.target == "description":
            result[SKILL_FILE] = with_description(texts[SKILL_FILE], " ".join(answer["description"].split()))
        for edit in answer["edits"] if self.target != "description" else ():
            text, old, new = result[edit["file"]], decode(encode(edit["old"])), decode(encode(edit["new"]))
            if not old:
                result[edit["file"]] = text + "\n" * (not text.endswith("\n")) + new.rstrip("\n") + "\n"
            elif text.count(old) != 1:
                raise ValueError(f"{old[:80]!r} must be in {edit['file']} exactly once, not {text.count(old)} times")
            else:
                result[edit["file"]] = text.replace(old, new)
        if self.target == PROMPT:
            self._check_prompt(result[PROMPT])
        elif self.target != "docs":
            _check_front_matter(texts[SKILL_FILE], result[SKILL_FILE])
            for name in texts.keys() - {SKILL_FILE}:
                # That of an agent or a command can grant tools too.
                if name.lower().endswith(".md") and head_and_body(texts[name])[0] != head_and_body(result[name])[0]:
                    raise ValueError(f"the front matter of {name} may not change")
        return result

    def _check_prompt(self, prompt: str) -> None:
        try:
            sent = [render(prompt, {**case_fields(case), **self.config.input}) for case in self.config.dataset]
        except ConfigError:
            sent = [""]
        if not all(sent):
            raise ValueError("the prompt is a template, and must still fill in from the fields that it had")

    async def run(self, runner: Runner, texts: Texts, cases: Sequence[Case], trials: int, run_id: str) -> Run:
        """Edited docs can only be run by `run_both`."""
        config = await in_thread(self._config_for, texts)
        return await runner.evolve(config).run(cases=cases, trials=trials, run_id=run_id)

    async def run_both(
        self, runner: Runner, old: Texts, new: Texts, cases: Sequence[Case], trials: int, run_id: str
    ) -> tuple[Run, Run]:
        """Interleaved."""
        if self.target == "docs":
            versions = [await in_thread(self._copy, version) for version in (old, new)]
            runner = runner.evolve(self.config)
            first, second = (await runner.matrix(versions=versions, cases=cases, trials=trials, run_id=run_id)).cells
            return first.run, second.run
        before, after = [await in_thread(self._config_for, version) for version in (old, new)]
        both = await runner.evolve(after).compare(before, cases=cases, trials=trials, run_id=run_id)
        return both.baseline, both.candidate

    def _config_for(self, texts: Texts) -> Config:
        if self.target == "docs":
            assert texts == self.original
            return self.config
        # Its preferences play no part in the test, so they are not paid for.
        config = self.config.evolve(pairwise=None)
        if self.target == PROMPT:
            return config.evolve(prompt=texts[PROMPT])
        skill = config.load_skill()
        assert skill is not None
        return config.evolve(skill=SkillCopy(self._copy(texts), skill.path))

    def _copy(self, texts: Texts) -> Path:
        changes = {name: self.sources[name].encoded(text) for name, text in texts.items()}
        return write_copy(Path(tempfile.mkdtemp(dir=self.scratch), self.folder_name), self.snapshot, changes)


def subject_of(config: Config, target: Target | None, docs: Sequence[StrPath] | None, scratch: Path) -> Subject:
    """It blocks."""
    if target is not None and target not in get_args(Target):
        raise ConfigError(f"target: {target!r} cannot be optimized. {suggest(str(target), get_args(Target))}")
    skill, files = config.load_skill(), agent_files(config)
    if skill and (docs is not None or target in ("docs", PROMPT)):
        raise ConfigError('The config has a skill, so the target is "skill" or "description", with no docs.')
    if not skill and target in ("skill", "description"):
        raise ConfigError(f'target: the config has no {target}. Use "docs" or "prompt".')
    if target == "description" and all(case.should_trigger is None for case in config.dataset):
        raise ConfigError("A description decides triggering, which no case checks. Give some cases should_trigger.")
    if target == "description" and config.arguments is not None:
        raise ConfigError("The suite invokes the skill by name, so its description has no effect. Unset arguments.")
    editable = {SKILL_FILE: files[SKILL_FILE]} if skill else {} if target == PROMPT else _docs(config, files, docs)
    if skill and target != "description":
        editable |= _bundled_texts(_without_fixtures(config, files) | editable, skill.path)
    target = target or ("skill" if skill else "docs" if editable or config.prompt is None else "prompt")
    if not editable and (target == "docs" or config.prompt is None):
        raise ConfigError("There is nothing to edit. Give the config a skill, a prompt, or docs among its resources.")
    copy = write_copy(scratch / "snapshot", files if editable else {}, {})
    sources = {name: Source(path=path, content=(copy / name).read_bytes()) for name, path in editable.items()}
    original = {name: decode(source.content) for name, source in sources.items()} or {PROMPT: config.prompt or ""}
    if (size := sum(map(len, original.values()))) > MOST_CHARACTERS:
        fix = "Name those to edit with docs=[...]." if target == "docs" else "Shorten it first."
        raise ConfigError(f"The text to edit has {size:,} characters, and {MOST_CHARACTERS:,} can be shown. {fix}")
    return Subject(
        target=target,
        config=config,
        original=original,
        sources=sources,
        snapshot={name: copy / name for name in files if editable},
        folder_name=skill.path.name if skill else "project",
        scratch=scratch,
    )


def _bundled_texts(files: Mapping[str, Path], folder: Path) -> dict[str, Path]:
    """The skill's own text files besides SKILL.md, as many as can be shown whole."""
    named, others = by_relevance(files)
    room = MOST_CHARACTERS - files[SKILL_FILE].stat().st_size
    chosen = {}
    for name in (*named, *others):
        path, size = files[name], files[name].stat().st_size
        # Settings and hooks can grant tools or run commands. A link may lead to a file that other skills share.
        is_setting = name.startswith("hooks/") or any(part.startswith(".") for part in name.split("/"))
        is_own = path.resolve().is_relative_to(folder.resolve())
        if is_own and not is_setting and size <= room and isinstance(text_or_bytes(path.read_bytes()), str):
            chosen[name] = path
            room -= size
    return chosen


def _docs(config: Config, files: Mapping[str, Path], wanted: Sequence[StrPath] | None) -> dict[str, Path]:
    return docs_among(_without_fixtures(config, files), config.root, wanted)


def _without_fixtures(config: Config, files: Mapping[str, Path]) -> dict[str, Path]:
    """A case's fixture is part of that case, wherever it is kept."""
    cases = (*config.dataset, *config.dataset.drafts)
    fixtures = {source.resolve() for case in cases for source in case.files.values() if isinstance(source, Path)}
    return {
        name: path for name, path in files.items() if fixtures.isdisjoint((path.resolve(), *path.resolve().parents))
    }


def _check_front_matter(before: str, after: str) -> None:
    """Other keys can grant tools or run hooks."""
    if head_and_body(before)[0] == head_and_body(after)[0]:
        return
    old, new = front_fields(before), front_fields(after)
    description = new.pop("description", None)
    if new != {key: value for key, value in old.items() if key != "description"}:
        raise ValueError("in the front matter, only the description may change")
    if len(split_front_matter(after).faults) > len(split_front_matter(before).faults):
        raise ValueError("the front matter must stay valid YAML, so put the description in quotes")
    if not isinstance(description, str) or not 0 < len(description.strip()) <= _LONGEST_DESCRIPTION:
        raise ValueError(f"the description must be text of 1 to {_LONGEST_DESCRIPTION} characters")


def diff_of(old: Texts, new: Texts) -> str:
    lines = (
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for name in old
        for line in difflib.unified_diff(_lines(old[name]), _lines(new[name]), f"a/{name}", f"b/{name}")
    )
    return "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
