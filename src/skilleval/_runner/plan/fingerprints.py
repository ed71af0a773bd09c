"""The fingerprint of a judge or an agent: its code, and the plain data that it reads.

The hashes in `revision.py` can never change, and leave out lists, dicts, globals and backends. These stand beside them.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from skilleval._core.chat import model_name
from skilleval._io.scripts import script_hashes
from skilleval._record.identity import BESIDE_SKILL, SOURCE_FILES
from skilleval._runner.job import Setup
from skilleval._runner.plan.data_reader import DataReader, without_secrets
from skilleval._runner.plan.hashing import Hasher, is_library_class
from skilleval._runner.plan.judge_models import BoundJudge
from skilleval._suite.hooks import Hook
from skilleval.judges._base import FunctionJudge, options_of_judge
from skilleval.judges._command import Command
from skilleval.judges._golden import Golden


def judge_fingerprint(hasher: Hasher, bound: BoundJudge) -> dict[str, str]:
    """A hash for each part of a judge that its stored digest leaves out. Most built-in judges have none."""
    judge = bound.judge
    roots: dict[str, object] = {"when": judge.when, "agent": bound.agent}
    if judge.version is None and isinstance(judge, FunctionJudge):
        roots["judge"] = judge.function
    elif judge.version is None and not is_library_class(type(judge)):
        roots["judge"] = judge
    if isinstance(judge, Command) and (hashes := script_hashes(judge.argv, None)):
        roots["command"] = {SOURCE_FILES: hashes}
    if isinstance(judge, Golden):
        # The digest has only its content. Its name chooses the output, and how the two are compared.
        roots["golden's name"] = judge.expected.suffix.lower() if judge.path else judge.expected.name
    options = options_of_judge(judge)
    if options is not judge:
        roots["options"] = [options.score_range, options.weight, options.timeout, options.when]
    is_offered = bound.needs.model_use == "offered"
    if (bound.calls.is_possible or not is_offered) and not is_library_class(type(bound.model)):
        roots["model"] = bound.model
    if bound.calls.is_possible and is_offered and bound.model is not None:
        roots["judge model"] = model_name(bound.model)
    if judge.version is None and bound.calls.classes:
        # The fields of a class are in its annotations, which do not count as its code or data.
        roots["answer types"] = bound.calls.schemas()
    return _fingerprint(hasher, {name: root for name, root in roots.items() if root is not None}, is_agent=False)


def agent_fingerprint(hasher: Hasher, setup: Setup, case_ids: Collection[str], root: Path) -> dict[str, str]:
    """A hash for each part of the backends, and of the user's tools and hooks that act on the agent."""
    roots: dict[str, object] = {"backend" + "'" * position: backend for position, backend in enumerate(setup.backends)}
    roots |= {f"tool {tool.name}": tool.function for tool in setup.tools}
    for phase, hooks in setup.hooks.items():
        for number, hook in enumerate(hooks, 1):
            roots[f"{phase} hook {number}"] = _code_of_hook(hook, root)
    return _fingerprint(
        hasher, {name: root for name, root in roots.items() if root is not None}, is_agent=True, case_ids=case_ids
    )


def hooks_fingerprint(hasher: Hasher, hooks: Iterable[Hook], root: Path) -> dict[str, str]:
    """A hash for each part of these hooks: their functions, or the scripts that their commands name."""
    return parts_fingerprint(hasher, [_code_of_hook(hook, root) for hook in hooks])


def parts_fingerprint(hasher: Hasher, values: Iterable[object]) -> dict[str, str]:
    """A hash for each part of other things that act on the agent, such as a sandbox function."""
    roots = {str(number): value for number, value in enumerate(values) if value is not None}
    return _fingerprint(hasher, roots, is_agent=True)


def surroundings_fingerprint(hasher: Hasher, setup: Setup) -> dict[str, str]:
    """A hash for each thing that comes with the skill. The arms of a comparison have the same ones."""
    found = setup.surroundings
    parts = {other.skill.slug: other.files for other in setup.other_skills if other.skill.slug in found.siblings}
    if found.linked:
        parts["linked files"] = {name: setup.project_files[name] for name in sorted(found.linked)}
    if found.plugin and not found.plugin.is_listed:
        parts[f"plugin {found.plugin.name}"] = setup.plugins[found.plugin.folder]
    return {f"{BESIDE_SKILL}/{name}": hasher.digest(files) for name, files in parts.items()}


def _code_of_hook(hook: Hook, root: Path) -> object:
    return hook.command if callable(hook.command) else _scripts_of(hook.command, root)


def _scripts_of(command: str, root: Path) -> dict[str, list[str]] | None:
    line = re.sub(r'\$\{?AGENT_EVAL_PROJECT_ROOT\}?"?', lambda _: str(root), command)
    hashes = script_hashes([line], None)
    return {SOURCE_FILES: hashes} if hashes else None


def variables_fingerprint(hasher: Hasher, envs: Iterable[Mapping[str, object]]) -> dict[str, str]:
    """A hash for what each "$NAME" stands for now. The config's own hash has only the name."""
    names = {
        str(value).strip("${}") for env in envs for value in without_secrets(env).values() if str(value)[:1] == "$"
    }
    values = without_secrets({name: os.environ.get(name, "") for name in sorted(names)})
    return _fingerprint(hasher, {f"${name}": value for name, value in values.items()}, is_agent=True)


def _fingerprint(
    hasher: Hasher, roots: Mapping[str, object], *, is_agent: bool, case_ids: Collection[str] = ()
) -> dict[str, str]:
    return read_code(hasher, roots, is_agent=is_agent, case_ids=case_ids).unchanging_parts() if roots else {}


def read_code(
    hasher: Hasher, roots: Mapping[str, object], *, is_agent: bool, case_ids: Collection[str] = ()
) -> DataReader:
    """A reader that has followed these values to all their code and data."""
    names: set[str] = set()
    while True:
        reader = DataReader(hasher, is_agent=is_agent, case_ids=case_ids, names_read=names)
        for name, root in roots.items():
            reader.own_packages.add(str(getattr(getattr(root, "function", root), "__module__", "")).partition(".")[0])
            reader.visit((name,), root)
        # Code that was found late may name a method or an attribute that was passed over.
        if reader.names_read == names:
            return reader
        names = reader.names_read
