"""Works out what each job gives the agent, and what would keep it from running."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from attrs import evolve

from skilleval._collect.new_files import NEW_FILES
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import display_path
from skilleval._runner import prompts
from skilleval._runner.job import JobSpec, PlannedStep, Setup
from skilleval._runner.plan.images import needs_container
from skilleval._runner.plan.plan import PlannedCase
from skilleval._suite.admission import Admission
from skilleval._suite.config_parts import RequestSpec
from skilleval._suite.templates import case_fields
from skilleval.backends._base import case_problems, unsupported_options
from skilleval.backends._task import settings_in_use


def job_specs(
    request_spec: RequestSpec,
    setup: Setup,
    cases: Sequence[PlannedCase],
    commands: Sequence[str | None],
    admission: Admission,
) -> tuple[list[JobSpec], list[Problem]]:
    """A spec for each case, or one for the whole batch, and the problems that were found.

    `commands` has, for each step, the name that invokes its skill.
    """
    # `with_images` says which backends can run in a container.
    sandbox = None if setup.sandbox is needs_container else setup.sandbox
    options = {"tools": setup.tools, "tool_rules": setup.tool_rules, "plugins": setup.plugins, "sandbox": sandbox}
    used = [name for name, value in options.items() if value]
    problems = [problem for backend in setup.backends for problem in unsupported_options(backend, used)]
    is_batch = request_spec.mode == "batch"
    specs = []
    for group in [cases] if is_batch and cases else [[case] for case in cases]:
        place = "batch" if is_batch else f"case {group[0].info.id}"
        try:
            given = [prompts.with_input(planned.case, request_spec.input) for planned in group]
            case = prompts.batch_case(given) if is_batch else given[0]
            fixtures = admission.case_files(case.files)
            for source in fixtures.missing:
                fault = f"the fixture {display_path(source)} does not exist. Create it, or correct the path."
                problems.append(Problem(fault, key=place))
            spec = evolve(_job_spec(request_spec, setup, group, case, commands), files=fixtures.files)
        except ConfigError as error:
            problems.append(Problem(str(error), key=place))
            continue
        if is_batch:
            counts = {case.id: len(prompts.batch_entries(case)) for case in given}
            # Nothing says which case a file outside the outputs belongs to.
            judged_paths = tuple(path for path in spec.judged_paths if path != NEW_FILES)
            spec = evolve(spec, entry_counts=counts, stops_at_trigger=False, judged_paths=judged_paths)
        problems += _backend_problems(setup, spec, case, place)
        specs.append(spec)
    return specs, problems


def _job_spec(
    request_spec: RequestSpec, setup: Setup, group: Sequence[PlannedCase], case: Case, commands: Sequence[str | None]
) -> JobSpec:
    steps = []
    for position, step in enumerate(request_spec.steps):
        env = {**case.overrides.get("env", {}), **step.overrides.get("env", {})}
        overrides = {**case.overrides, **step.overrides, "env": env}
        request = prompts.blank_request(request_spec, overrides, setup.backends[position])
        steps.append(PlannedStep(step=step, command=commands[position], request=request))
    if steps:
        request = evolve(steps[0].request, prompt=prompts.check_templates(steps, case_fields(case)))
    else:
        command = setup.command or request_spec.skill_label
        request = prompts.case_request(request_spec, case, setup.backends[0], command)
    judged_paths = (path for planned in group for bound in planned.judges.values() for path in bound.needs.reads)
    checks_only_trigger = not group[0].judges and group[0].info.should_trigger is not None
    return JobSpec(
        case_keys={planned.info.id: planned.info.key for planned in group},
        request=request,
        steps=tuple(steps),
        input=case_fields(case) if steps else case.input,
        judged_paths=tuple(dict.fromkeys(judged_paths)),
        case_folder=case.folder,
        keeps_workspace=any(bound.needs.uses_workspace for planned in group for bound in planned.judges.values()),
        stops_at_trigger=checks_only_trigger and not steps and setup.skill is not None,
    )


def _backend_problems(setup: Setup, spec: JobSpec, case: Case, place: str) -> Iterator[Problem]:
    requests = [step.request for step in spec.steps] or [spec.request]
    for backend, request in zip(setup.backends, requests, strict=True):
        yield from unsupported_options(backend, sorted(settings_in_use(request.settings)))
        yield from map(Problem, backend.problems(request.settings))
        yield from (Problem(fault, key=place) for fault in case_problems(backend, case_fields(case)))
