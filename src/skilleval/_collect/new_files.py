"""The files that an agent made outside the declared outputs. eval.yaml's judges see them among the modified files."""

from __future__ import annotations

from collections.abc import Collection

from skilleval._core.attempt import Attempt

NEW_FILES = "<new files>"
"""Stands for all of those files, among the paths that a judge names."""

_AGENT_FOLDERS = frozenset({".claude", ".agents", ".codex", ".gemini", ".opencode", ".work", "subagents", "hooks"})


def counts_as_new(path: str, names: Collection[str] = ()) -> bool:
    """False for an agent program's own state, and for a folder whose `names` show a cloned repository."""
    return path.partition("/")[0] not in _AGENT_FOLDERS and ".git" not in names


def may_lack_new_files(attempt: Attempt) -> bool:
    """Whether the agent may have made such files while no judge asked for them. A batch never collects them."""
    if NEW_FILES in attempt.asked_for or attempt.transcript_key or not attempt.started_at:
        return False
    return attempt.workspace is None or any(map(counts_as_new, attempt.workspace.archived))
