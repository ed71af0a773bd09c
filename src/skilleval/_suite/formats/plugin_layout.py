"""Where a Claude Code plugin keeps its skills and its eval cases."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skilleval._core.errors import ConfigError
from skilleval._core.paths import memory_folder_of, relative_path
from skilleval._parsing.document import Findings, Node, Value
from skilleval._parsing.reading import exists, local_path, read_document, upward
from skilleval._parsing.skill import skill_file

CASE_FILES = ("prompt.md", "case.yaml")
LOAD_APART = "Load these cases one at a time, or use discover(), which does that."
_MANIFESTS = (".claude-plugin/plugin.json", "plugin.json")
_MARKETPLACE = ".claude-plugin/marketplace.json"
_PLUGIN_NAME = re.compile(r"\w[\w.-]*")
_NOT_GROUPS = ("results", "mocks", "node_modules")


def manifest_file(folder: Path) -> Path | None:
    return next((folder / name for name in _MANIFESTS if exists(folder / name)), None)


def manifest(folder: Path) -> Node:
    """Empty where there is none or it cannot be read. Its faults are for Claude Code to report."""
    if file := manifest_file(folder):
        with suppress(ConfigError):
            return read_document(file, Findings())
    return Node(Value(None, 1), folder, Findings())


def is_plugin(folder: Path) -> bool:
    return bool(manifest_file(folder) or skill_file(folder))


def enclosing_plugin(case: Path) -> Path | None:
    above = list(upward(case))
    # Groups of cases may nest deeper than `upward` goes outside a repository.
    owners = [parent.parent for parent in case.parents if parent.name == "evals"][:1]
    found = next((folder for folder in (*above, *owners) if is_plugin(folder)), None)
    return found or next((folder for folder in owners if skills_of(folder)), None)


def plugin_of(skill: Path) -> Path | None:
    """The Claude Code plugin that has this skill among its own."""
    if memory_folder_of(skill):
        return None
    for folder in skill.parents:
        if exists(folder / _MANIFESTS[0]):
            return folder if skill in skills_of(folder) else None
    # With no manifest, Claude Code looks for a plugin's skills only in skills/.
    is_listed = skill.parent.name == "skills" and marketplace_entry(skill.parent.parent, skill) is not None
    return skill.parent.parent if is_listed else None


def marketplace_entry(plugin: Path, skill: Path) -> Node | None:
    """For a folder with no manifest: the first marketplace entry that makes it a plugin with this skill."""
    market = next((folder for folder in upward(plugin) if exists(folder / _MARKETPLACE)), None)
    if market is None or exists(plugin / _MANIFESTS[0]):
        return None
    with suppress(ConfigError):
        document = read_document(market / _MARKETPLACE, Findings())
        bases = (market, market / local_path(document["metadata"]["pluginRoot"].text() or "."))
        for entry in document["plugins"].items():
            source = entry["source"].text()  # None for a plugin that is fetched from elsewhere
            is_here = source and any(_normal(base, source) == plugin for base in bases)
            if is_here and _PLUGIN_NAME.fullmatch(entry["name"].text() or "") and skill in _listed(entry, plugin):
                return entry
    return None


def skills_with(skill: Path, plugin: Path) -> list[Path]:
    """The skills that come with this one. A marketplace may make several plugins from one folder."""
    entry = marketplace_entry(plugin, skill)
    return skills_of(plugin) if entry is None else _listed(entry, plugin)


def bundled_with(skill: Path) -> list[Path]:
    """The real paths of the skills that this one's plugin brings to a run. There are none without a plugin."""
    plugin = plugin_of(skill.resolve())
    return [] if plugin is None else [folder.resolve() for folder in skills_with(skill.resolve(), plugin)]


def plugin_name(plugin: Path, skill: Path | None = None) -> str:
    entry = marketplace_entry(plugin, skill) if skill else None
    return (manifest(plugin) if entry is None else entry)["name"].text() or plugin.name


def _listed(entry: Node, plugin: Path) -> list[Path]:
    homes = [_normal(plugin, text) for text in entry["skills"].texts()]
    return [skill for skill in skills_of(plugin) if not homes or skill in homes or skill.parent in homes]


def _normal(folder: Path, text: str) -> Path:
    return Path(os.path.normpath(folder / local_path(text)))


def server_names(plugin: Path) -> set[str]:
    """The MCP servers that the plugin declares, in its manifest or in a JSON file."""
    declared = manifest(plugin)["mcpServers"].plain() or []
    names = set()
    for source in (".mcp.json", *(declared if isinstance(declared, list) else [declared])):
        with suppress(ConfigError):
            servers = read_document(plugin / source, Findings()).plain() if isinstance(source, str) else source
            servers = servers.get("mcpServers", servers) if isinstance(servers, dict) else None
            names |= set(servers) if isinstance(servers, dict) else set()
    return names


def eval_folder(plugin: Path) -> Path:
    with suppress(ValueError):
        return plugin / relative_path(manifest(plugin)["experimental"]["evals"].text() or "evals")
    return plugin / "evals"


def skills_of(plugin: Path) -> list[Path]:
    if skill_file(plugin):
        return [plugin]
    homes = [_normal(plugin, path) for path in manifest(plugin)["skills"].texts()]
    found = ([home] if skill_file(home) else entries(home) for home in (plugin / "skills", *homes))
    return list(dict.fromkeys(folder for folders in found for folder in folders if skill_file(folder)))


def case_folders(path: Path) -> Iterator[Path]:
    """The cases at or under a plugin, its evals folder, a group of cases, one case or one of its files."""
    if not os.path.isdir(path):  # noqa: PTH112
        if path.name in CASE_FILES and exists(path):
            yield path.parent
    elif is_plugin(path) or exists(path / "evals"):
        yield from _walk(eval_folder(path))
    elif _is_case(path) or any(place.name == "evals" for place in (path, *path.parents[:3])) or enclosing_plugin(path):
        yield from _walk(path)
    else:
        yield from filter(_is_case, entries(path))


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError:
        return []


def _is_case(folder: Path) -> bool:
    return any(exists(folder / name) for name in CASE_FILES)


def _walk(top: Path) -> Iterator[Path]:
    for parent, folders, _ in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in _NOT_GROUPS and not name.startswith("."))
        if _is_case(Path(parent)):
            folders.clear()
            yield Path(parent)
