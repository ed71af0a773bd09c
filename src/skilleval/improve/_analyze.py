"""Having a model propose what to collect and how to judge it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from skilleval._core.data import Shape
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError
from skilleval._core.paths import absolute, as_paths, memory_folder_of
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath, display_path, repository_root
from skilleval._io.sync import in_thread
from skilleval._io.text import encode
from skilleval._io.yaml_text import yaml_text
from skilleval._parsing.reading import EVAL_FOLDERS, read_text
from skilleval._parsing.skill import Skill
from skilleval._runner.plan.judge_models import AnyModel
from skilleval._suite.config import Config
from skilleval.improve._author import open_author
from skilleval.improve._blueprint import DOCS_SCHEMA, SKILL_SCHEMA, docs_question, eval_yaml, skill_question
from skilleval.improve._inspecting import agent_files
from skilleval.improve._reading import docs_among, exhibited
from skilleval.improve._saving import check_new, create
from skilleval.judges import InlineCheck

if TYPE_CHECKING:
    from skilleval._report import Summary

_CASES = "cases"
_DRAFTS = "drafts"


@frozen(kw_only=True, repr=False, eq=False)
class Analysis(Reported):
    """A config that a model proposed. `analyze` returns it.

    Its judges are rubrics, ratings from 1 to 5, two builtins, and checks that a file exists or that a plain-text output
    holds a string. Globs mean what they do in `FileExists`. The thresholds are the model's guesses. One more threshold
    covers all trials, so that each case's own checks count.

    Attributes:
        config: The config. It has no cases yet.
        summary: The model's account of what matters, and of where `judges.Command` would help.
        cost_is_partial: Whether `cost_usd` has a figure that leaves something out, such as an answer with no cost.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices.
        cost_usd: What the model's work cost, if that is known.
    """

    config: Config
    summary: str
    cost_is_partial: bool = False
    cost_is_estimate: bool = False
    cost_usd: float | None
    _data: Mapping[str, Any]
    _author: str

    _shape = Shape(omit=("config",), add=("_judges",))

    def save(self, path: StrPath | None = None) -> Path:
        """Writes the config as a new eval.yaml, with an empty `cases/` folder beside it.

        Args:
            path: The file to write. By default it is in the skill's `evals/`, or in the project's `eval/`.

        Returns:
            The path of the file.

        Raises:
            ConfigError: The file exists or cannot be written there, or the skill has no folder.
        """
        skill = self.config.load_skill()
        if skill and memory_folder_of(skill.path):
            raise ConfigError("An eval.yaml names its skill's folder, and a skill from memory has none. Use .config.")
        usual = skill.path / "evals" if skill else self.config.root / "eval"
        target = usual / "eval.yaml" if path is None else absolute(path)
        check_new(target, (".yaml", ".yml"))
        if skill is None and not self._finds_project(target.parent):
            fix = f"Save it in {display_path(self.config.root / 'eval')}."
            raise ConfigError(
                f"From {display_path(target)}, the agent would be given another folder than the docs'. {fix}"
            )
        try:
            # git keeps no empty folder.
            create(target.parent / _CASES / ".gitkeep", b"")
            if not create(target, encode(self._yaml(target.parent))):
                check_new(target, (target.suffix,))
        except OSError as error:
            raise ConfigError(
                f"{display_path(target)} cannot be written: {error.strerror}. Choose another place."
            ) from None
        return target

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each judge."""
        return [
            {"judge": judge["name"], "description": judge["description"], **self._data["thresholds"][judge["name"]]}
            for judge in self._data["judges"]
        ]

    def _finds_project(self, folder: Path) -> bool:
        """As the reader of an eval.yaml finds it."""
        named = next((place.parent for place in (folder, folder.parent) if place.name in EVAL_FOLDERS), folder)
        return (repository_root(folder) or named) == self.config.root

    def _yaml(self, folder: Path) -> str:
        skill = self.config.load_skill()
        text = _as_yaml(self._data, skill.path if skill else None, folder)
        return f"# Proposed by a model ({' '.join(self._author.split())}). Read it before you rely on it.\n{text}"

    def _summary(self) -> Summary:
        from skilleval.improve._views import analysis_summary

        return analysis_summary(self)

    @property
    def _judges(self) -> list[dict[str, Any]]:
        return self.to_records()

    def __repr__(self) -> str:
        return f"<Analysis of {self.config.name}: {pluralize(len(self.config.judges), 'judge')}>"


async def analyze(
    skill: StrPath | None = None,
    *,
    model: AnyModel | None = None,
    docs: StrPath | Iterable[StrPath] | None = None,
    prompt: str | Path | None = None,
) -> Analysis:
    """Asks a model to propose outputs, judges and thresholds for a skill, or for documents.

    The model writes no code. No file is written until you call `save()` on the result.

    Args:
        skill: The folder of the skill. The model reads all of SKILL.md, then the files that it names, then the other
            files that fit in 120,000 characters. The rest are listed by name, and dot files are left out.
        model: A model, its name, or an agent program. The default is `EVAL_JUDGE_MODEL`, or else an installed agent
            program.
        docs: Documents to read in place of a skill. The config is then in prompt mode, where the agent works in a copy
            of the project, and it has `generation.seeds` for `generate`.
        prompt: What the analysis should look at, as text or as the `Path` of a file.

    Returns:
        The proposed config.

    Raises:
        ConfigError: An argument is not valid, or not exactly one of `skill` and `docs` was given.
        UnavailableError: There is no model, or it cannot be used.
        SkillEvalError: The model gave no usable answer.
    """
    if (skill is None) == (docs is None):
        raise ConfigError("Give either a skill's folder, or docs=[...] for prompt mode.")
    focus = await in_thread(read_text, prompt) if isinstance(prompt, Path) else prompt or ""
    if skill is not None:
        loaded = await in_thread(Skill.load, skill)
        name, home, schema = loaded.slug, loaded.path, SKILL_SCHEMA
        question = skill_question(await in_thread(_skill_material, loaded), focus)
    else:
        home, material = await in_thread(_docs_material, [absolute(path) for path in as_paths(docs or ())])
        name, schema = "-".join([*re.findall(r"\w+", home.name.lower()), "docs"]), DOCS_SCHEMA
        question = docs_question(material, focus)

    def read(answer: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return answer["summary"].strip(), eval_yaml(name, answer, has_skill=skill is not None)

    async with open_author(model) as author:
        summary, data = await author.ask(question, schema, read)
    config = await in_thread(_config, data, home, skill is not None)
    return Analysis(
        config=config,
        summary=summary,
        cost_usd=author.cost_usd,
        cost_is_partial=author.cost_is_partial,
        cost_is_estimate=author.cost_is_estimate,
        data=data,
        author=author.name,
    )


def _skill_material(skill: Skill) -> str:
    return exhibited(agent_files(Config(skill=skill)))


def _docs_material(paths: Sequence[Path]) -> tuple[Path, str]:
    """The project's folder, and the docs."""
    if not paths:
        raise ConfigError("docs: give one or more files or folders.")
    root = repository_root(paths[0]) or Path.cwd()
    for path in paths:
        if not path.exists() or not path.is_relative_to(root):
            raise ConfigError(
                f"docs: {display_path(path)} is not in the project, {root}. Correct the path, or work from there."
            )
    files = agent_files(Config(root=root, resources=[path.relative_to(root).as_posix() for path in paths]))
    return root, exhibited(docs_among(files, root, paths))


def _as_yaml(data: Mapping[str, Any], skill: Path | None, folder: Path) -> str:
    execution = dict(data["execution"])
    if skill is not None:
        # With a slash in it, it is taken for a path and not for a name.
        place = Path(os.path.relpath(skill, folder) if skill.drive == folder.drive else skill).as_posix()
        execution = {"skill": place if "/" in place or not place.strip(".") else f"./{place}", **execution}
    generation = {**data.get("generation", {}), "drafts": _DRAFTS}
    return yaml_text({**data, "execution": execution, "dataset": {"path": _CASES}, "generation": generation})


def _config(data: Mapping[str, Any], home: Path, has_skill: bool) -> Config:
    """By way of the file's own reader, so that the two cannot disagree."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / _CASES).mkdir()
        (folder / "eval.yaml").write_bytes(encode(_as_yaml(data, home if has_skill else None, folder)))
        config = Config.load(folder / "eval.yaml")
    judges = [evolve(judge, root=home) if isinstance(judge, InlineCheck) else judge for judge in config.judges]
    place = {"skill": home, "resources": (), "hidden": ()} if has_skill else {"hidden": (home / "eval",)}
    return config.evolve(root=home, source=None, judges=judges, **place)
