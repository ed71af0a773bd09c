"""The folder that an agent works in. Everything here blocks."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from attrs import define, evolve, field

from skilleval._collect.collector import Collector
from skilleval._collect.output import folder_to_prepare
from skilleval._collect.walk import Snapshot
from skilleval._io.files import copy_file, remove_tree
from skilleval._parsing.skill import Skill
from skilleval._runner.job import Job, Setup, StagedSkill

_PLUGINS = "plugins"


@define
class Workspace:
    """The folder of one job, and how it looked before the agent started."""

    path: Path
    skills: Mapping[str, StagedSkill]
    """The skills that are in it, by their folders."""
    plugins: tuple[Path, ...]
    before: Snapshot = field(factory=dict)
    staged: Snapshot = field(factory=dict)
    """The inputs as they were put there, before any hook ran."""
    from_image: Collection[str] = ()
    """Those of the inputs that came from a container's image. The record's inputs do not have them."""
    hook_skills: Mapping[str, str] = field(factory=dict)
    """The skills that it held once the `before_each` hooks had run: each folder's name -> the skill's own name."""
    task_skills: tuple[str, ...] = ()
    """Where a Harbor task's own skills are."""

    @property
    def ignored(self) -> tuple[str, ...]:
        return (*self.skills, *self.task_skills)

    def copy_of(self, staged: StagedSkill, setup: Setup, skills_dir: str) -> Skill:
        """The copy of a skill that the agent loads."""
        home = setup.surroundings.plugin
        if home and staged is setup.skill:
            return evolve(staged.skill, path=self.path.parent / _PLUGINS / home.folder / home.skill_folder)
        return evolve(staged.skill, path=self.path / skills_dir / staged.skill.slug)

    def mark(self, collector: Collector) -> None:
        """What changes from here on is the agent's work."""
        self.before = collector.snapshot(self.path, ignore=self.ignored)

    def remove(self) -> None:
        remove_tree(self.path.parent)


def prepare_workspace(job: Job, root: Path | None) -> Workspace:
    # A parent of its own: the backend keeps scratch files there, and `ls ..` shows no other trial.
    path = Path(tempfile.mkdtemp(dir=root), "workspace")
    try:
        return _fill(job, path)
    except BaseException:
        remove_tree(path.parent)
        raise


def _fill(job: Job, path: Path) -> Workspace:
    setup = job.setup
    path.mkdir()
    _place({**setup.project_files, **job.spec.files}, path)
    skill_folders = _skill_folders(setup)
    task_skills = _place_task_skills(job, path, skill_folders)
    for name, staged in skill_folders.items():
        _place(staged.files, path / name)
    plugins = {path.parent / _PLUGINS / name: files for name, files in setup.plugins.items()}
    for folder, files in plugins.items():
        folder.mkdir(parents=True)
        _place(files, folder)
    if home := setup.surroundings.plugin:
        folder = path.parent / _PLUGINS / home.folder
        # Also in a baseline, since the manifest may name this folder.
        (folder / home.skill_folder).mkdir(parents=True, exist_ok=True)
        _place(setup.skill.files if setup.skill else {}, folder / home.skill_folder)
        if not home.is_listed:
            _remove_servers(folder)
    workspace = Workspace(path, skill_folders, tuple(plugins), task_skills=task_skills)
    # Before the empty folders are made, as there is nothing to see in those.
    workspace.mark(setup.collector)
    workspace.staged = workspace.before
    folders = {folder_to_prepare(output.path) for output in setup.collector.outputs if output.path}
    for name in folders | {*setup.folders} | {str(PurePosixPath(judged).parent) for judged in job.spec.judged_paths}:
        with suppress(FileExistsError):
            (path / name).mkdir(parents=True)
    return workspace


def _place_task_skills(job: Job, path: Path, taken: Collection[str]) -> tuple[str, ...]:
    """Puts a Harbor task's skills where this agent looks, which its Dockerfile may not know. Gives their folders."""
    if job.spec.harbor is None:
        return ()
    files: dict[str, Path] = {}
    for skills_dir in {backend.skills_dir for backend in job.setup.backends}:
        for name, file in job.spec.harbor.skill_files.items():
            top, _, inner = name.partition("/")
            if f"{skills_dir}/{top}" not in taken:
                files[f"{skills_dir}/{top}/SKILL.md" if inner.upper() == "SKILL.MD" else f"{skills_dir}/{name}"] = file
    _place(files, path)
    return tuple(f"{backend.skills_dir}/{name}" for backend in job.setup.backends for name in job.spec.harbor.skills)


def _skill_folders(setup: Setup) -> dict[str, StagedSkill]:
    folders: dict[str, StagedSkill] = {}
    for staged in filter(None, (*setup.other_skills, setup.skill)):
        names = [f"{backend.skills_dir}/{staged.skill.slug}" for backend in setup.backends]
        if staged is setup.skill and setup.surroundings.plugin:
            # The agent must find it only in its plugin.
            folders |= {name: staged for name in staged.project_folders if name not in names}
        else:
            folders |= dict.fromkeys((*names, *staged.project_folders), staged)
    return folders


def _remove_servers(plugin: Path) -> None:
    """A real MCP server acts outside the workspace, so none is started unasked."""
    (plugin / ".mcp.json").unlink(missing_ok=True)
    file = plugin / ".claude-plugin" / "plugin.json"
    # Claude Code reports a manifest that cannot be read.
    with suppress(FileNotFoundError, ValueError):
        manifest = json.loads(file.read_bytes())
        if isinstance(manifest, dict) and manifest.pop("mcpServers", None):
            file.unlink()
            file.write_text(json.dumps(manifest), encoding="utf-8")


def _place(files: Mapping[str, Path | bytes], folder: Path) -> None:
    for name, source in files.items():
        target = folder / name
        if isinstance(source, bytes):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source)
        else:
            copy_file(source, target)
