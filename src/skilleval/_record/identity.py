"""Whether two runs, or a run and a plan, have the same agent and the same judges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import field, frozen

from skilleval._core.paths import is_under
from skilleval._core.wording import format_list
from skilleval._record.info import CaseInfo, Fingerprint, RunInfo, SuiteInfo

BY_CASE = "by case"
"""The step in a path at which an agent's data is a mapping from case ids."""
SOURCE_FILES = "source_files"
"""The step at which a part is the content of files. An edit to one is never a counter or a log."""
BESIDE_SKILL = "beside the skill"
"""The first step for what comes with the skill: its plugin, or the files that it links to."""
CONTAINER = "container"
"""The first step for the Runner's container."""
CASE_IMAGE = "the image of case "
"""How the path for a case's own image starts."""
JUDGING_SETTINGS = ("thresholds", "reward")
"""The settings that have no effect on the agent."""
IDENTICAL_COPY = (
    "The baseline's skill is an identical copy of the candidate's, so no difference in the scores comes from the "
    "skill. Check that your edit is saved, and that the baseline is the old version."
)


def agent_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Those of a suite's hashed settings that are on the agent's side."""
    return {name: digest for name, digest in settings.items() if name not in JUDGING_SETTINGS}


def is_container(path: str) -> bool:
    """Whether a part of an agent's fingerprint is about its container."""
    return path.startswith((f"{CONTAINER}/", CASE_IMAGE))


def differences(old: Fingerprint, new: Fingerprint) -> list[str]:
    """The paths of the code and data that differ. What either of the two changed as it ran does not count."""
    changing = (*old.changing, *new.changing)
    return [
        path for path in changed_paths(old.parts, new.parts) if not any(is_under(path, other) for other in changing)
    ]


def changed_paths(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The paths whose hashes differ, without those that lie under another of them."""
    paths = [path for path in {**old, **new} if old.get(path) != new.get(path)]
    return [path for path in paths if not any(path != other and is_under(path, other) for other in paths)]


@frozen
class JudgeIdentities:
    """All that identifies the judges of one run or plan."""

    suite: SuiteInfo
    changing: Mapping[str, Sequence[str]] = field(factory=dict)

    def fingerprint(self, case: CaseInfo, name: str) -> Fingerprint | None:
        """None for a run of 0.1.0, which kept only the coarser hashes."""
        if self.suite.fingerprints is None:
            return None
        key = case.fingerprints.get(name, "")
        return Fingerprint(self.suite.fingerprints.get(key, {}), tuple(self.changing.get(key, ())))

    def change(self, case: CaseInfo, other: JudgeIdentities, other_case: CaseInfo, name: str) -> str | None:
        """How the judge of this name differs between the two, as the end of a sentence. None if it is the same."""
        if case.judges.get(name) != other_case.judges.get(name):
            return "(or its golden or model) changed"
        old, new = self.fingerprint(case, name), other.fingerprint(other_case, name)
        paths = differences(old, new) if old and new else ()
        return f"has other code or data ({format_list(paths, 3)})" if paths else None


def agent_change(old: RunInfo, new: Sequence[Fingerprint]) -> list[str]:
    """How the agent that last worked on a run differs from the last of `new`. Empty if either is not known."""
    if not old.agents or not new:
        return []
    return fingerprint_change(old.agents[-1], new[-1])


def fingerprint_change(before: Fingerprint, after: Fingerprint) -> list[str]:
    """How two agents differ."""
    # A tool, hook or variable that only one of them has is a difference in the config, which has its own hashes.
    return [
        path for path in differences(before, after) if "/" in path or (path in before.parts) == (path in after.parts)
    ]


def agent_difference(baseline: RunInfo, candidate: RunInfo) -> list[str]:
    """How the agents of two compared runs differ.

    Data by case is the outputs that a backend replays. Those are the very thing that is being compared.
    """
    return [path for path in agent_change(baseline, candidate.agents) if BY_CASE not in path.split("/")]
