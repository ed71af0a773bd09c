"""Finds the data that an agent or a judge changed while a run went on, so that it does not count later."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import evolve

from skilleval._record.identity import BESIDE_SKILL, SOURCE_FILES, changed_paths, is_container
from skilleval._record.info import Fingerprint
from skilleval._record.recorder import Recorder
from skilleval._runner.plan.fingerprints import agent_fingerprint, judge_fingerprint
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan


def record_changing_data(plan: Plan, recorder: Recorder) -> None:
    """Takes the fingerprints again as the run closes. What differs from the plan's is a counter or a log. It blocks."""
    hasher = Hasher()
    agents, changing = list(recorder.info.agents), dict(recorder.info.changing_data)
    if agents and plan.source is None:
        planned = plan.agents[0].parts
        # Every trial had these as they were planned.
        fixed = {path: planned[path] for path in planned if path.startswith(("$", BESIDE_SKILL)) or is_container(path)}
        now = agent_fingerprint(hasher, plan.setup, plan.cases, plan.provenance.root) | fixed
        paths, is_edited = _changes(planned, now, agents[-1].changing)
        agents[-1] = evolve(agents[-1], changing=paths)
        if is_edited:
            agents.append(Fingerprint(now, paths))
            recorder.add_note("A file of the agent was edited during the run, so two agents may have made it.")
    judges = {
        key: (plan.cases[case.id], name) for case in recorder.suite.cases for name, key in case.fingerprints.items()
    }
    for key, (case, name) in judges.items():
        planned = (plan.suite.fingerprints or {}).get(case.info.fingerprints.get(name, ""), {})
        paths, is_edited = _changes(planned, judge_fingerprint(hasher, case.judges[name]), changing.get(key, ()))
        changing |= {key: paths} if paths else {}
        if is_edited:
            recorder.add_note(f'A file of the judge "{name}" was edited during the run. Rescore it, or run it again.')
    recorder.set_identities(agents, changing)


def _changes(planned: Mapping[str, str], now: Mapping[str, str], known: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    """The paths of the data that changes, and whether a source file was edited."""
    paths = changed_paths(planned, now)
    edited = {path for path in paths if SOURCE_FILES in path.split("/") and path in planned and path in now}
    return tuple(sorted({*known, *paths} - edited)), bool(edited)
