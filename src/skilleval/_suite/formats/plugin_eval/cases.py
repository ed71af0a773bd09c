"""The cases of Claude Code's `plugin eval`: a folder each, with a prompt.md, a case.yaml or both."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem
from skilleval._core.paths import relative_path
from skilleval._core.score import TRIGGER
from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._parsing.document import Findings, Node, Value
from skilleval._parsing.frontmatter import split_front_matter
from skilleval._parsing.reading import exists, locate, read_document, read_text
from skilleval._parsing.skill import Skill, skill_file
from skilleval._record.thresholds import ALL_TRIALS
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats import plugin_layout as layout
from skilleval._suite.formats.plugin_eval.graders import Grader, refuse_unknown
from skilleval._suite.formats.plugin_eval.mock_inputs import mock_inputs_judge
from skilleval._suite.formats.plugin_eval.mocks import read_mocks
from skilleval._suite.formats.plugin_eval.scaffolds import scaffold_command, scaffold_hooks
from skilleval.judges import ToolCalled
from skilleval.judges._base import as_judge
from skilleval.judges._content import compact_json
from skilleval.judges._context import Judge

_ABOUT = ("schema_version", "name", "description", "tags", "plugins", "runs", "expected_outcome")
_EXECUTION = (
    *("model", "max_turns", "timeout_seconds", "allowed_tools", "disallowed_tools", "append_system_prompt", "env"),
    *("artifact_publish", "growthbook_overrides"),
)
_CONTEXT = ("scaffold_script", "history_file", "add_dirs")
_CANNOT = {
    "history_file": "a saved conversation cannot be resumed. Put what matters of it in the prompt.",
    "artifact_publish": "artifacts cannot be published. Remove it, and grade the file instead.",
    "growthbook_overrides": "Claude Code's feature flags cannot be set. Remove it.",
}
_OTHER_PARTS = ("agents", "commands", "hooks", ".mcp.json")
_TIMEOUT = 300


@frozen
class _Source:
    """A case's two files. One that is missing is an empty node."""

    folder: Path
    front: Node
    body: str
    document: Node

    def __getitem__(self, key: str) -> Node:
        if self.front[key].is_set or not self.document.is_set:
            return self.front[key]
        section = "execution" if key in (*_EXECUTION, "prompt") else "context" if key in _CONTEXT else None
        return (self.document[section] if section else self.document)[key]


def detect(path: Path) -> bool:
    return any(map(_has_our_marks, layout.case_folders(path)))


def read(path: Path, findings: Findings) -> Config | None:
    folders = list(layout.case_folders(path))
    if not folders:
        findings.problems.append(Problem("holds no cases. Add evals/<case>/prompt.md.", display_path(path)))
        return None
    blockers: list[Problem] = []
    found: list[tuple[_Source, list[tuple[Grader, Judge]]]] = []
    for folder in folders:
        try:
            source = _source(folder, findings)
            found.append((source, _judges(source, blockers)))
        except ConfigError as error:
            findings.problems += error.problems
    if not found:
        return None

    plugins = _plugins([source for source, _ in found], blockers)
    plugin = plugins[0] if plugins else None
    skills = _skills(plugin, [judge for _, judges in found for _, judge in judges], findings, blockers)
    # With several skills, each grader keeps to the one that it names, whichever is under test.
    calls = _ways_to_call(skills[0], plugin) if len(skills) == 1 and plugin else []
    names = [(source["name"].text() or "").strip() or source.folder.name for source, _ in found]
    repeats = Counter(names)
    cases, scaffolds = [], {}
    for (source, judges), name in zip(found, names, strict=True):
        # Cases in different groups may share a name.
        unique = name if repeats[name] == 1 else source.folder.relative_to(path).as_posix()
        cases.append(_case(source, unique, judges, calls, blockers))
        if command := scaffold_command(source["scaffold_script"], source.folder, blockers):
            scaffolds[unique] = command

    suite = layout.eval_folder(plugin) if plugin else folders[0].parent
    mocks = read_mocks(suite, folders, plugin, findings, blockers)
    expected = {mock.tool.name: mock.expect for mock in mocks if mock.expect}
    others = [skill for skill in skills[1:] if layout.plugin_of(skill) is None]
    try:
        return Config(
            skill=skills[0] if skills else None,
            other_skills=[
                *others,
                *(folder for folder in plugins[1:] if not layout.manifest_file(folder) and skill_file(folder)),
            ],
            plugins=[folder for folder in plugins[1:] if layout.manifest_file(folder) or not skill_file(folder)],
            tools=[mock.tool for mock in mocks],
            judges=[mock_inputs_judge(expected)] if expected else [],
            hooks=scaffold_hooks(scaffolds),
            dataset=Dataset(filter(None, cases)),
            root=plugin or suite,
            hidden=(suite, *folders),
            timeout=_TIMEOUT,
            blockers=tuple(blockers),
        )
    except ConfigError as error:
        findings.problems += [evolve(problem, file=problem.file or display_path(path)) for problem in error.problems]
        return None


def parts_to_load(config: Config, path: Path) -> list[Path]:
    """The folder of each case, if the config's cases differ in their mocks or plugins. Otherwise none."""
    differ = any(problem.message.endswith(layout.LOAD_APART) for problem in config.blockers)
    return list(layout.case_folders(path)) if differ else []


def _has_our_marks(folder: Path) -> bool:
    """Other tools also name files prompt.md and case.yaml."""
    if exists(folder / "graders"):
        return True
    with suppress(ConfigError):
        if exists(folder / "case.yaml"):
            document = read_document(folder / "case.yaml", Findings())
            return "graders" in document or ("schema_version" in document and "execution" in document)
        return bool(split_front_matter(read_text(folder / "prompt.md", quiet=True)).fields.keys() & _EXECUTION[1:])
    return True  # So that reading it says what is wrong.


def _markdown(file: Path, findings: Findings) -> tuple[Node, str]:
    front = split_front_matter(read_text(file))
    findings.warnings += [Problem(message, display_path(file), line) for line, message in front.faults]
    return Node(Value(front.fields, 1), file, findings), front.body.strip()


def _source(folder: Path, findings: Findings) -> _Source:
    prompt_file, case_file = (folder / name for name in layout.CASE_FILES)
    front, document = (Node(Value(None, 1), file, findings) for file in (prompt_file, case_file))
    body = ""
    if exists(prompt_file):
        front, body = _markdown(prompt_file, findings)
        refuse_unknown(front, (*_ABOUT, *_EXECUTION))
    if exists(case_file):
        document = read_document(case_file, findings)
        sections = (
            (document, (*_ABOUT, "context", "execution", "graders")),
            (document["execution"], (*_EXECUTION, "prompt")),
            (document["context"], _CONTEXT),
        )
        for section, known in sections:
            for extra in section.extras(known).values():
                extra.leave_out("has no effect here, nor in Claude Code. Check its name and its section.")
    return _Source(folder, front, body, document)


def _judges(source: _Source, blockers: list[Problem]) -> list[tuple[Grader, Judge]]:
    findings = source.front.findings
    entries = [(node, "", f"grader-{n}") for n, node in enumerate(source.document["graders"].items(), 1)]
    for file in layout.entries(source.folder / "graders"):
        if file.suffix.lower() == ".md":
            node, body = _markdown(file, findings)
            if node.fields():
                entries.append((node, body, file.stem))
            else:
                node.leave_out('has no front matter, so it is not a grader. To make it one, give it a "type".')
    if not entries:
        findings.problems.append(
            Problem("has no grader. Add graders/<name>.md.", display_path(source.folder), key="graders")
        )
    judges = []
    for node, body, default in entries:
        name = (node["name"].text() or "").strip() or default
        name = f"{name}-grader" if name in (TRIGGER, ALL_TRIALS) else name
        grader = Grader(node, name, source.folder, blockers, body)
        if judge := grader.judge():
            judges.append((grader, judge))
    return judges


def _plugins(sources: list[_Source], blockers: list[Problem]) -> list[Path]:
    """The plugins that the cases run with. The first has the skill under test. It is their own, if they have one."""
    lists = []
    for source in sources:
        home = layout.enclosing_plugin(source.folder)
        named = [locate(text, [source.folder]) for text in source["plugins"].texts()] or ([home] if home else [])
        lists.append(sorted(dict.fromkeys(named), key=lambda folder: folder != home))
    for source, plugins in zip(sources, lists, strict=True):
        if set(plugins) != set(lists[0]):
            message = f"a run has one set of plugins, and {sources[0].folder.name} has others. {layout.LOAD_APART}"
            blockers.append(source["plugins"].problem(message))
            break
    return lists[0]


def _skills(plugin: Path | None, judges: list[Judge], findings: Findings, blockers: list[Problem]) -> list[Path]:
    """The skills that the graders expect to be used, or else all the plugin's. The first is the one under test."""
    if plugin is None:
        return []
    skills = chosen = layout.skills_of(plugin)
    if len(skills) > 1:
        named = [judge for judge in judges if isinstance(judge, ToolCalled) and judge.input_pattern]
        wanted = [judge for judge in named if judge.min_times] or named
        ways = {skill: _ways_to_call(skill, plugin) for skill in skills}
        chosen = [skill for skill in skills if any(_is_about(judge, ways[skill]) for judge in wanted)] or skills
    if not chosen:
        blockers.append(Problem("a run installs one skill, and none is here.", display_path(plugin)))
        return []
    if len(chosen) > 1:
        message = (
            f"these cases are for {format_list(skill.name for skill in chosen)}. All are installed, and a baseline "
            f"lacks only {chosen[0].name}. To compare another, use config.evolve(skill=...)."
        )
        findings.warnings.append(Problem(message, display_path(plugin)))
    if layout.plugin_of(chosen[0]):
        return chosen
    others = [skill.name for skill in skills if skill not in chosen]
    if layout.manifest_file(plugin):
        others += [part for part in _OTHER_PARTS if exists(plugin / part)]
    if others:
        message = f"a run installs {format_list(skill.name for skill in chosen)}, without {format_list(others)}."
        findings.warnings.append(Problem(message, display_path(plugin)))
    return chosen


def _ways_to_call(skill: Path, plugin: Path) -> list[str]:
    """The inputs of a Skill tool call that loads this skill."""
    names = {skill.name}
    with suppress(ConfigError):
        names.add(Skill.load(skill).name)
    prefix = layout.plugin_name(plugin, skill)
    return [compact_json({"skill": spelling}) for name in names for spelling in (name, f"{prefix}:{name}")]


def _is_about(judge: ToolCalled, calls: list[str]) -> bool:
    return judge.tool == "Skill" and any(re.search(judge.input_pattern or "", call) for call in calls)


def _case(
    source: _Source, name: str, graded: list[tuple[Grader, Judge]], calls: list[str], blockers: list[Problem]
) -> Case | None:
    version = source["schema_version"]
    if (version.text() or "1").strip().partition(".")[0] != "1":
        version.complain('only version 1.x is known. Use "1.1".')
    for key, reason in _CANNOT.items():
        if source[key].flag() if key == "artifact_publish" else source[key].plain():
            blockers.append(source[key].problem(reason))
    if source["runs"].whole(1):
        source["runs"].warn("trials are set for a whole run, not for a case. Pass trials= to run() or compare().")
    should_trigger, judges = _trigger_and_judges(graded, calls)
    return source["name"].build(
        Case,
        name,
        source.body or source["prompt"].required_text("Write it in prompt.md, or as execution.prompt in case.yaml."),
        files=dict(_folders(source)),
        annotations={key: text for key in ("description", "expected_outcome") if (text := source[key].text())},
        judges=judges,
        should_trigger=should_trigger,
        tags=source["tags"].texts(),
        overrides=_overrides(source, blockers),
        folder=source.folder,
    )


def _trigger_and_judges(graded: list[tuple[Grader, Judge]], calls: list[str]) -> tuple[bool | None, list[Judge]]:
    should_trigger = None
    rest: list[tuple[Judge, bool]] = []
    for grader, judge in graded:
        arm, uses_skill = grader.arm, isinstance(judge, ToolCalled) and judge.tool == "Skill"
        if isinstance(judge, ToolCalled) and _is_about(judge, calls):
            flag = {(1, None): True, (0, 0): False}.get((judge.min_times or 0, judge.max_times))
            if flag is not None and should_trigger in (None, flag):
                should_trigger = flag
                continue
        rest.append((judge, arm == "with-only" or (uses_skill and arm is None)))
    # What a baseline cannot pass stays out of the score, unless that would leave nothing to score.
    has_others = not all(is_indicator for _, is_indicator in rest)
    return should_trigger, [
        evolve(as_judge(judge), weight=0) if is_indicator and has_others else judge for judge, is_indicator in rest
    ]


def _folders(source: _Source) -> Iterator[tuple[str, Path]]:
    for directory in source["add_dirs"].texts():
        try:
            inside = relative_path(directory)
            yield inside, source.folder / inside
        except ValueError:
            source["add_dirs"].complain(f'"{directory:.60}" is not a folder inside the case\'s own. Move it there.')


def _overrides(source: _Source, blockers: list[Problem]) -> dict[str, Any]:
    env = {}
    for name, node in source["env"].fields().items():
        env[name] = node.text() or ""
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name):
            blockers.append(node.problem("a case may set only variables that start with EVAL_. Rename it."))
        elif re.fullmatch(r"\$(\w+|\{\w+\})", env[name]):
            blockers.append(node.problem("this would be filled from your environment. Write the value itself."))
    allowed = source["allowed_tools"]
    settings = {
        "model": source["model"].text(),
        "max_turns": source["max_turns"].whole(1),
        "timeout": source["timeout_seconds"].number(1),
        "system_prompt": source["append_system_prompt"].text(),
        # An empty list allows nothing, while an empty `allow` would allow everything.
        "allow": (_tools(allowed) or ("Skill",)) if allowed.is_set else None,
        "deny": _tools(source["disallowed_tools"]),
        "env": env,
    }
    return {key: value for key, value in settings.items() if value}


def _tools(node: Node) -> tuple[str, ...]:
    names = node.texts() if node.is_list else re.findall(r"[^\s,(]+(?:\([^)]*\))?", node.text() or "")
    return tuple(name.strip() for name in names)
