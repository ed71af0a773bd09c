"""Gives each job of a plan its image. It comes after the rest of planning, since a build is slow."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from attrs import evolve

from skilleval._containers.building import prepare_image
from skilleval._containers.container import Container, adjustments_of
from skilleval._containers.engine import ContainerError, Engine, NotBuilt, find_engine
from skilleval._containers.image import Image
from skilleval._core.case import Case
from skilleval._core.errors import Problem, SkillEvalError, UnavailableError, raise_problems
from skilleval._core.wording import format_list
from skilleval._io.files import source_files
from skilleval._io.sync import in_thread
from skilleval._record.exposure import SKILL_IN_BUILD
from skilleval._record.identity import CASE_IMAGE, CONTAINER
from skilleval._runner.job import JobSpec
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan
from skilleval._suite.config import Config
from skilleval.backends._base import Backend, for_containers, install_in, runs_in_container
from skilleval.judges._command import Command


def own_container(case: Case) -> Container | None:
    container: Container | None = case.overrides.get("sandbox")
    return container


def needs_container(argv: Sequence[str], workspace: Path) -> NoReturn:
    """Stands for the sandbox in a run with containers. What only wraps a command line must not run it unconfined."""
    raise SkillEvalError("task.confined() cannot be used in a container. Use one of the built-in backends.")


async def with_images(
    plan: Plan,
    config: Config,
    default: Container | None,
    withheld: Collection[Path],
    *,
    is_local: bool,
    may_build: bool,
) -> Plan:
    """The plan, ready for containers if it has any.

    Args:
        plan: A plan for a run or for a rescore.
        config: The config that it was made from.
        default: The Runner's container, for the cases that have none of their own.
        withheld: What no build may see, besides the plan's answers.
        is_local: Whether the jobs run on this machine.
        may_build: False for an estimate. A job whose image is not there yet then has none, and cannot run.

    Raises:
        UnavailableError: There is no engine, or an image cannot be used. A case's own image refuses only that case.
    """
    if plan.setup.sandbox is not needs_container:
        return plan
    raise_problems(_problems(plan, default, is_local=is_local))
    backends = tuple(map(for_containers, plan.setup.backends))
    skill_file = await in_thread(_skill_file, config)
    images = _Images(backends, {*withheld, *plan.setup.answers, *skill_file}, may_build=may_build)
    specs = []
    for spec in plan.job_specs:
        own = _own_container(plan, spec)
        if spec.refusal or not _needs_image(plan, spec):
            specs.append(spec)
        elif own:
            found = await images.get(own)
            specs.append(evolve(spec, refusal=found) if isinstance(found, str) else evolve(spec, image=found))
        else:
            assert default is not None
            found = await images.get(default)
            if isinstance(found, str):
                raise UnavailableError(found)
            specs.append(evolve(spec, image=found))
    refusals = [f"Case {_case_id(spec)} cannot run. {spec.refusal}" for spec in specs if spec.refusal]
    if refusals and (len(refusals) == len(specs) or plan.source):
        raise UnavailableError("\n".join(refusals))
    plan = evolve(
        plan,
        setup=evolve(plan.setup, backends=backends),
        job_specs=tuple(specs),
        warnings=(*plan.warnings, *refusals),
        notes=(*plan.notes, *await in_thread(_skill_in_build, plan, specs)),
    )
    return _with_identity(plan)


class _Images:
    """Prepares each container's image once, with the agent's program in it."""

    def __init__(self, backends: Sequence[Backend], withheld: Collection[Path], *, may_build: bool) -> None:
        self._backends, self._withheld, self._may_build = backends, withheld, may_build
        self._engines: dict[str | None, Engine] = {}
        self._found: dict[Container, Image | str | None] = {}

    async def get(self, container: Container) -> Image | str | None:
        """The image, or why it cannot be used. None if it is not there yet, and may not be built."""
        if container.engine not in self._engines:
            self._engines[container.engine] = evolve(await find_engine(container.engine), may_build=self._may_build)
        if container not in self._found:
            try:
                image = await prepare_image(self._engines[container.engine], container, self._withheld)
                for backend in self._backends:
                    image = await install_in(backend, image)
                self._found[container] = image
            except NotBuilt:
                self._found[container] = None
            except ContainerError as error:
                self._found[container] = str(error)
        return self._found[container]


def _problems(plan: Plan, default: Container | None, *, is_local: bool) -> Iterator[Problem]:
    if not is_local and plan.source is None:
        yield Problem("containers run only on this machine. Leave out the executor.", key="sandbox")
    for backend in plan.setup.backends:
        if not runs_in_container(backend):
            fix = "Use ClaudeCode, Codex, Gemini, OpenCode, Agent or Command."
            yield Problem(f"the {backend.name} backend cannot run in a container. {fix}", key="sandbox")
    specs = [spec for spec in plan.job_specs if not spec.refusal and _needs_image(plan, spec)]
    without = [_case_id(spec) for spec in specs if not (default or _own_container(plan, spec))]
    if without:
        fix = "Give Runner(sandbox=Container(...)) for them."
        yield Problem(f"some cases have a container, but not {format_list(without)}. {fix}", key="sandbox")


def _skill_file(config: Config) -> list[Path]:
    """The SKILL.md that no arm may find in its image. The other files stay, as they may list what to install."""
    with suppress(SkillEvalError):  # A rescore needs no skill.
        if skill := config.load_skill():
            return [skill.path.resolve() / "SKILL.md"]
    return []


def _skill_in_build(plan: Plan, specs: Sequence[JobSpec]) -> list[str]:
    """For a baseline: a note on the skill's other files, if a Dockerfile can copy them."""
    if plan.setup.withheld_skill is None:
        return []
    folder = plan.setup.withheld_skill.path.resolve()
    dockerfiles = {spec.image.container.dockerfile for spec in specs if spec.image}
    if not any(file and folder.is_relative_to(file.parent.resolve()) for file in dockerfiles):
        return []
    hidden = {folder / "SKILL.md", *plan.setup.answers}
    names = [name for name, file in source_files(folder) if hidden.isdisjoint((file, *file.parents))]
    fix = "Copy only what installs dependencies, or move the Dockerfile to a folder of its own."
    return [f"{SKILL_IN_BUILD}: the Dockerfile can copy {format_list(names)}. {fix}"] if names else []


def _case_id(spec: JobSpec) -> str:
    return next(iter(spec.case_keys))


def _own_container(plan: Plan, spec: JobSpec) -> Container | None:
    return own_container(plan.cases[_case_id(spec)].case)


def _needs_image(plan: Plan, spec: JobSpec) -> bool:
    judges = plan.cases[_case_id(spec)].judges.values()
    return plan.source is None or any(isinstance(bound.judge, Command) for bound in judges)


def _with_identity(plan: Plan) -> Plan:
    """A run's agent includes its images. A rescore keeps the stored agent, and says if its images are others."""
    parts = dict(_identity(plan))
    if plan.source is None:
        (agent,) = plan.agents
        return evolve(plan, agents=(evolve(agent, parts={**agent.parts, **parts}),))
    stored: Mapping[str, str] = plan.agents[-1].parts if plan.agents else {}
    if all(stored.get(path) == digest for path, digest in parts.items()):
        return plan
    return evolve(plan, notes=(*plan.notes, "The judges' commands ran in another container than the agent did."))


def _identity(plan: Plan) -> Iterator[tuple[str, str]]:
    hasher = Hasher()
    for spec in plan.job_specs:
        if spec.refusal or not _needs_image(plan, spec):
            continue
        image, own, key = spec.image, _own_container(plan, spec), spec.case_keys[_case_id(spec)]
        image_id = (image.base_id or image.id)[:16] if image else "not built"
        if own is None:
            yield f"{CONTAINER}/image", image_id
            if image:
                limits = image.container.cpus, image.container.memory_mb, image.container.network
                yield f"{CONTAINER}/limits", hasher.digest(limits)[:16]
        else:
            # A path with no slash counts only between two runs that both have it. So these may have other cases, and a
            # baseline may have other skills, or none. The limits are in the case's own hash.
            skills = dict(adjustments_of(own).added)
            suffix = f" with skills {hasher.digest(skills)[:8]}" if skills else ""
            yield f"{CASE_IMAGE}{key}{suffix}", image_id
            if image and image.built_on:
                yield f"{CASE_IMAGE}{key} (its base)", hasher.digest(image.built_on)[:16]
        if spec.harbor and spec.harbor.solution:
            yield f"{CONTAINER}/solution of {key}", spec.harbor.solution.digest[:16]
