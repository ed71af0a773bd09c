"""One thing to ask the agent, and what a good answer looks like."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import Attribute, field, frozen

import skilleval
from skilleval._core.errors import ConfigError, Problem
from skilleval._core.paths import MatchedPath, absolute, relative_path
from skilleval._core.values import as_strings


def as_judges(value: skilleval.Judge | Iterable[skilleval.Judge]) -> tuple[skilleval.Judge, ...]:
    judges = (value,) if callable(value) or isinstance(value, str) else tuple(value)
    for judge in judges:
        if not callable(judge):
            raise ConfigError(
                f"judges: {judge!r:.60} is not callable. Give a function of a Context, or one of "
                "skilleval.judges. Sentences for a model to grade go in a case's expectations."
            )
    return judges


def _as_id(value: str | int) -> str:
    if value is None or not str(value).strip():
        raise ConfigError("id: a case needs an id that is not blank.")
    return str(value)


def as_files(files: Mapping[str, str | os.PathLike[str] | bytes]) -> Mapping[str, Path | bytes]:
    if not isinstance(files, Mapping):
        raise ConfigError('files: give a mapping of workspace path to source path, like {"a.csv": "data/a.csv"}.')
    try:
        return {
            relative_path(target): source if isinstance(source, bytes | MatchedPath) else absolute(source)
            for target, source in files.items()
        }
    except ValueError as error:
        raise ConfigError(Problem(str(error), key="files")) from None


def _check_flag(case: Case, attribute: object, value: bool | None) -> None:
    if value is not None and not isinstance(value, bool):
        raise ConfigError(f"should_trigger: {value!r} is not True, False or None.")


def _check_texts(case: Case, attribute: Attribute[Any], value: object) -> None:
    fix = "Fields for a template go in input." if attribute.name == "prompt" else "A judge goes in judges."
    for item in value if isinstance(value, tuple) and attribute.name != "prompt" else [value]:
        if not isinstance(item, str):
            raise ConfigError(f"case {case.id}: {attribute.name}: {item!r:.60} is not text. {fix}")


@frozen
class Case:
    """One thing to ask the agent, and how to judge the answer.

    The agent gets `prompt`, `input` and `files`. It never gets the expectations, reference, judges or annotations.

    Args:
        id: A name that is unique in the dataset.
        prompt: What the agent is asked.
        input: Fields for the config's `prompt` or `arguments` template.
        files: The files to copy into the workspace. Each key is a path there. Each value is a source file, a source
            folder, or the content as bytes.
        annotations: Your own data, for judges and filters.
        expectations: Sentences for the judge model to grade. The trial passes if all of them are met.
        reference: A good answer, or a description of one. Model judges see it. If nothing else judges the case, the
            judge model grades the answer against it.
        judges: This case's own judges, besides those of the config.
        should_trigger: Whether the agent should load the skill. With None, this is not checked.
        tags: Labels for `Dataset.filter` and for your judges.
        overrides: The `timeout`, `env` or agent's settings that differ for this case, such as `{"timeout": 30}`.
        folder: The case's own folder, if it has one. Annotations may name files in it.

    Raises:
        ConfigError: An argument is not valid.
    """

    id: str = field(converter=_as_id)
    prompt: str = field(default="", validator=_check_texts)
    input: Mapping[str, Any] = field(factory=dict, kw_only=True)
    files: Mapping[str, Path | bytes] = field(factory=dict, kw_only=True, converter=as_files)
    annotations: Mapping[str, Any] = field(factory=dict, kw_only=True)
    expectations: tuple[str, ...] = field(default=(), kw_only=True, converter=as_strings, validator=_check_texts)
    reference: str | None = field(default=None, kw_only=True)
    judges: tuple[skilleval.Judge, ...] = field(default=(), kw_only=True, converter=as_judges)
    should_trigger: bool | None = field(default=None, kw_only=True, validator=_check_flag)
    tags: tuple[str, ...] = field(default=(), kw_only=True, converter=as_strings)
    overrides: Mapping[str, Any] = field(factory=dict, kw_only=True)
    folder: Path | None = field(default=None, kw_only=True, repr=False)
