"""Having a model write draft cases."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count as numbers
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import frozen

from skilleval._core.case import Case
from skilleval._core.data import Shape
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, SkillEvalError, warn
from skilleval._core.paths import absolute, memory_folder_of
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath, display_path
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._parsing.skill import Skill, skill_file
from skilleval._runner.plan.judge_models import AnyModel
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.eval_yaml import drafts_folder
from skilleval._suite.lint import Finding
from skilleval.improve._author import Author, Unusable, open_author
from skilleval.improve._briefs import Brief, TraceSource, briefs_for
from skilleval.improve._drafting import Drafter
from skilleval.improve._inspecting import agent_files
from skilleval.improve._reading import docs_among, exhibited
from skilleval.improve._saving import check_new, create

if TYPE_CHECKING:
    from skilleval._report import Summary

_CASES_PER_REQUEST = 10
_NO_SUITE = "holds no cases. Add evals/"


@frozen(kw_only=True, repr=False, eq=False)
class Generation(Reported):
    """Cases that a model wrote. `generate` returns it. The saved cases are drafts, which do not run yet.

    A case has a prompt, small text fixtures, the fields that the config's template uses, strings to find, and
    expectations. With docs it also has `expected_files`. It is tagged `model-written`, and annotated with `category`
    and `written_by`. Add any other annotations that your checks read.

    Attributes:
        cases: The cases that were kept.
        rejected: Why each other case was left out.
        findings: What `Dataset.lint` says about the kept cases, such as personal data, or a check for a fact that is in
            the case's own prompt.
        path: The file of drafts. None if nothing was saved.
        cost_is_partial: Whether `cost_usd` has a figure that leaves something out, such as an answer with no cost.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices.
        cost_usd: What the model's work cost, if that is known.
    """

    cases: tuple[Case, ...]
    rejected: tuple[str, ...]
    findings: tuple[Finding, ...]
    path: Path | None
    cost_is_partial: bool = False
    cost_is_estimate: bool = False
    cost_usd: float | None

    _shape = Shape(omit=("cases",), add=("_cases",))

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each case."""
        return Dataset(self.cases).to_records()

    def _summary(self) -> Summary:
        from skilleval.improve._views import generation_summary

        return generation_summary(self)

    @property
    def _cases(self) -> list[dict[str, Any]]:
        return self.to_records()

    def __repr__(self) -> str:
        return f"<Generation: {pluralize(len(self.cases), 'draft')}, {len(self.rejected)} rejected>"


async def generate(
    config: Config | StrPath,
    *,
    model: AnyModel | None = None,
    count: int | None = None,
    traces: TraceSource | Iterable[TraceSource] | None = None,
    path: StrPath | None = None,
) -> Generation:
    """Asks a model to write cases, and saves the usable ones as drafts in a new file.

    The cases come from `traces`, or else from the config's `generation.seeds`, or else from the skill or the docs.

    A case is left out if its prompt holds all that it checks for, if it repeats a case or an earlier draft, if nothing
    judges it, or if it names a document that does not exist. It is also left out if a fixture has an unsafe path, or is
    text with a name such as `.xlsx`. If the model fails midway, the cases so far are saved.

    Args:
        config: A `Config`, an eval file, or the folder of a skill that has no cases yet.
        model: A model, its name, or an agent program. The default is the config's judge model, or else
            `EVAL_JUDGE_MODEL`, or else an installed agent program.
        count: The number of cases to ask for. The default is 10. Seeds have counts of their own.
        traces: Runs, their folders or ATIF files. The model sees up to 30 traces, failures first.
        path: The new file. The default is `evals/cases.yaml` for a skill's first cases. Otherwise it is the next free
            name in the folder that `generation.drafts` names, or in `evals/drafts/`.

    Returns:
        The cases that were kept, and the reasons for leaving out the others.

    Raises:
        ConfigError: An argument is not valid, `path` exists, or there is nothing to write cases from.
        UnavailableError: There is no model, or it cannot be used.
        SkillEvalError: The model failed before it wrote any case.
    """
    loaded = config if isinstance(config, Config) else await in_thread(_loaded, config)
    briefs = await in_thread(briefs_for, loaded, count, traces)
    material, docs = await in_thread(_material, loaded)
    if not material and loaded.prompt is None and briefs[0].category == "main":
        raise ConfigError("There is nothing to write cases from. Give the config a skill, a prompt, docs or seeds.")
    target = absolute(path) if path is not None else await in_thread(_usual_path, loaded)
    await in_thread(check_new, target, (".yaml", ".yml", ".json"))
    known = [*loaded.dataset, *loaded.dataset.drafts, *await in_thread(_earlier_drafts, loaded)]
    cases: list[Case] = []
    rejected: list[str] = []
    async with open_author(model or loaded.judge_model) as author:
        drafter = Drafter(loaded, known, docs, author.name)
        try:
            for brief in _in_batches(briefs):
                await _write(author, drafter, material, brief, cases, rejected)
        except SkillEvalError as error:
            if not cases:
                raise
            rejected.append(f"The rest were not written, because the model failed: {error}")
            warn(rejected[-1])
        finally:
            saved = await in_thread_regardless(_save, cases, target) if cases else None
    if not cases:
        warn(f"None of the cases could be used, so nothing was saved. {' '.join(rejected[:3])}")
    findings = tuple(
        finding for finding in await in_thread(Dataset(cases).lint) if finding.case_id and finding.code != "unjudged"
    )
    return Generation(
        cases=tuple(cases),
        rejected=tuple(rejected),
        findings=findings,
        path=saved,
        cost_usd=author.cost_usd,
        cost_is_partial=author.cost_is_partial,
        cost_is_estimate=author.cost_is_estimate,
    )


def _loaded(path: StrPath) -> Config:
    try:
        return Config.load(path)
    except ConfigError as error:
        given = absolute(path)
        folder = given.parent if given.name.upper() == "SKILL.MD" else given
        if _NO_SUITE not in str(error) or not skill_file(folder):
            raise
        return Config(skill=Skill.load(given).path)


def _material(config: Config) -> tuple[str, list[str]]:
    """What the model is shown, and the names of the docs among it."""
    files = agent_files(config)
    if config.skill is not None:
        return f"The skill under test:\n\n{exhibited(files)}", []
    docs = docs_among(files, config.root)
    return f"The documents that the agent can read:\n\n{exhibited(docs)}" if docs else "", list(docs)


def _evals_folder(config: Config) -> Path:
    skill = config.load_skill()
    return (skill.path if skill and not memory_folder_of(skill.path) else config.root) / "evals"


def _usual_path(config: Config) -> Path:
    """A skill's first cases go where loading it finds them. Later ones must not compete with its suite."""
    evals = _evals_folder(config)
    is_first = config.skill is not None and config.source is None and not config.dataset and not any(evals.glob("*"))
    if is_first:
        return evals / "cases.yaml"
    folder = drafts_folder(config) or evals / "drafts"
    return next(path for path in _names(folder / "cases.yaml") if not path.exists())


def _names(path: Path) -> Iterator[Path]:
    return (path if n == 1 else path.with_stem(f"{path.stem}-{n}") for n in numbers(1))


def _earlier_drafts(config: Config) -> list[Case]:
    found: list[Case] = []
    for file in sorted(_evals_folder(config).glob("drafts/*.yaml")):
        with suppress(ConfigError):  # a file in the middle of being edited is no reason to stop
            dataset = Dataset.load(file)
            found += (*dataset, *dataset.drafts)
    return found


def _in_batches(briefs: Iterable[Brief]) -> Iterator[Brief]:
    for brief in briefs:
        for done in range(0, brief.amount, _CASES_PER_REQUEST):
            yield brief._replace(amount=min(_CASES_PER_REQUEST, brief.amount - done))


async def _write(
    author: Author, drafter: Drafter, material: str, brief: Brief, cases: list[Case], rejected: list[str]
) -> None:
    amount = pluralize(brief.amount, "test case")
    task = f'Write {amount} for an agent, of the kind "{brief.category}". {brief.instruction}'
    try:
        question = "\n\n".join(filter(None, (material, task, drafter.rules)))
        written = await author.ask(question, drafter.schema, lambda answer: answer["cases"][: brief.amount])
    except Unusable as error:
        rejected.append(f"{pluralize(brief.amount, f'{brief.category} case')}: {error}")
        return
    for answer in written:
        try:
            cases.append(await in_thread(drafter.draft, answer, brief))
        except ValueError as error:
            rejected.append(f"{answer['id']:.60}: {error}")
    if missing := brief.amount - len(written):
        rejected.append(f"{pluralize(missing, f'{brief.category} case')}: the model wrote fewer than were asked for.")


def _save(cases: Sequence[Case], target: Path) -> Path:
    # Saved elsewhere first, because Dataset.save replaces the schema that lies beside the file.
    with tempfile.TemporaryDirectory() as folder:
        draft = Dataset(drafts=cases).save(Path(folder, target.name))
        content = draft.read_bytes()
        saved = next(path for path in _names(target) if create(path, content))
        for schema in set(Path(folder).iterdir()) - {draft}:
            create(target.with_name(schema.name), schema.read_bytes())
    if saved != target:
        warn(f"{display_path(target)} appeared meanwhile, so the drafts are in {display_path(saved)}.")
    return saved
