"""What `analyze` asks for, and the eval.yaml that an answer becomes. The model fills in data, never code."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from skilleval._core.paths import relative_path
from skilleval.improve._author import TEXT
from skilleval.improve._briefs import BUILT_IN, NEGATIVE
from skilleval.models._json_reply import closed_object

_KINDS = {
    "file_exists": (
        '"value" is the path or glob of a file that every right result has. "*" stays within one folder, and "**/" '
        "stands for any number of folders, or none."
    ),
    "contains": '"value" is a string that is in the reply or the plain-text files of every right result.',
    "rubric": '"value" tells a grading model what must be true for a pass.',
    "rating": '"value" tells a grading model what a 1, a 3 and a 5 look like.',
    "tool_call_validation": 'no tool call failed. "value" is empty.',
}
_DOCS_KINDS = _KINDS | {"consulted_docs": 'the agent read the documents that the case names. "value" is empty.'}
_CHECKS = {
    "file_exists": (
        # Globs mean what they do in FileExists. The code needs no import of ours, so other tools can run it too.
        "from fnmatch import fnmatchcase\n"
        "def matches(parts, names):\n"
        '    if parts[:1] == ["**"]:\n'
        "        return any(matches(parts[1:], names[skipped:]) for skipped in range(len(names) + 1))\n"
        "    if not parts or not names:\n"
        "        return not parts and not names\n"
        "    return (names[0] == parts[0] or fnmatchcase(names[0], parts[0])) and matches(parts[1:], names[1:])\n"
        'glob = arguments["value"].split("/")\n'
        'if not set(glob[-1]) & set("*?["):\n'
        '    glob.append("**")  # it may name a folder\n'
        'found = [path for path in outputs["files"] if matches(glob, path.split("/"))]\n'
        "return bool(found), f\"{len(found)} files match {arguments['value']}\"\n"
    ),
    "contains": (
        'texts = [outputs["reply"], *outputs["files"].values()]\n'
        'found = any(arguments["value"] in text for text in texts if isinstance(text, str))\n'
        "return found, f\"The output {'has' if found else 'lacks'} {arguments['value']}\"\n"
    ),
}
_WHAT_JUDGES_SEE = """\
What the judges can see:
- A grading model gets the task, the case's input files, what the agent said, every tool call, the files that it \
wrote and the diff of each file that it edited. So a rubric can compare the outputs with the inputs.
- It reads Word, Excel, PowerPoint, PDF and HTML files: text, tables, notes, and each cell with its formula and \
value. "contains" does not look inside Word, Excel, PowerPoint or PDF files, so use a rubric for those.
- It runs nothing. Where tests or a script could settle the matter, say so in "summary": the user can add \
judges.Command([...]), which runs a command in a copy of the agent's workspace, with tests that the agent never saw."""
_RESERVED = ("trigger", "trials", "pairwise", "expectations")
_SCALE = (1, 5)
_USUAL_RATE = 0.8
_MOST_CASES_PER_SEED = 20


def _schema(kinds: Mapping[str, str], **more: Any) -> dict[str, Any]:
    judge = closed_object(
        name=TEXT,
        description=TEXT,
        kind={"type": "string", "enum": list(kinds)},
        value=TEXT,
        threshold={"type": "number"},
    )
    outputs = {"type": "array", "items": closed_object(path=TEXT, schema=TEXT)}
    return closed_object(summary=TEXT, outputs=outputs, judges={"type": "array", "items": judge}, **more)


SKILL_SCHEMA = _schema(_KINDS)
DOCS_SCHEMA = _schema(
    _DOCS_KINDS,
    seeds={
        "type": "array",
        "items": closed_object(builtin={"type": "string", "enum": list(BUILT_IN)}, count={"type": "integer"}),
    },
)


def skill_question(material: str, focus: str) -> str:
    return _question("Design an evaluation of this Agent Skill.", material, focus, _KINDS)


def docs_question(material: str, focus: str) -> str:
    seeds = "\n".join(f"  - {name}: {text}" for name, text in BUILT_IN.items())
    question = _question(
        "Design an evaluation of how well an agent uses these documents.", material, focus, _DOCS_KINDS
    )
    return f'{question}\n- "seeds": how many cases to write of each kind that suits the documents.\n{seeds}'


def _question(task: str, material: str, focus: str, kinds: Mapping[str, str]) -> str:
    listing = "\n".join(f"  - {name}: {text}" for name, text in kinds.items())
    answer = f"""\
Give:
- "summary": what good work looks like here, and how it is likely to go wrong, in a few sentences.
- "outputs": each folder or file that the agent is told to write, as a relative "path", with a sentence on its \
content as "schema". None if it only replies.
- "judges": two to five. Each judges every case, so leave out what holds for only some requests. Prefer the kinds \
that need no model. "name" is in snake_case. "threshold" is the lowest pass rate to accept, from 0 to 1, or for a \
rating the lowest mean, from 1 to 5. The kinds:
{listing}"""
    wish = focus and f"What the user wants to know:\n{focus}"
    return "\n\n".join(filter(None, (task, material, wish, _WHAT_JUDGES_SEE, answer)))


def eval_yaml(name: str, answer: Mapping[str, Any], *, has_skill: bool) -> dict[str, Any]:
    """All but the paths of the skill and the cases. Raises ValueError to tell the model what is wrong."""
    judges = [_judge(judge, has_skill) for judge in answer["judges"]]
    names = [judge["name"] for judge in judges]
    if not names or len(set(names)) < len(names):
        raise ValueError("give one or more judges, each with a name of its own")
    outputs = {relative_path(output["path"]): output["schema"].strip() for output in answer["outputs"]}
    if pattern := next((path for path in outputs if re.search(r"[*?<>{}]", path)), None):
        raise ValueError(f'the output "{pattern}" is a pattern, so give its folder instead')
    for judge in (judge for judge in answer["judges"] if judge["kind"] == "file_exists" and outputs):
        glob = f"{relative_path(judge['value'])}/"
        if not glob.startswith(("**/", *(f"{path}/" for path in outputs))):
            raise ValueError(f'only the outputs are collected, and "{judge["value"]}" is in none of them')
    data: dict[str, Any] = {
        "name": name,
        "execution": {"arguments": "{prompt}"} if has_skill else {"prompt": "{{ input.prompt }}"},
        "dataset": None,
        **({} if has_skill else {"runner": {"workspace_mode": "repo"}}),
        "outputs": [{"path": path, "schema": schema} for path, schema in outputs.items()],
        "judges": judges,
        "thresholds": dict(zip(names, map(_threshold, answer["judges"]), strict=True)),
    }
    # With thresholds, only they decide the gate, and a case's own checks would count for nothing.
    rates = [threshold["min_pass_rate"] for threshold in data["thresholds"].values() if "min_pass_rate" in threshold]
    data["thresholds"]["trials"] = {"min_pass_rate": min([*rates, _USUAL_RATE])}
    seeds = [
        {
            "category": seed["builtin"].partition("/")[2],
            "builtin": seed["builtin"],
            "count": min(seed["count"], _MOST_CASES_PER_SEED),
        }
        for seed in ([] if has_skill else answer["seeds"])
        if seed["count"] > 0
    ]
    return data | ({"generation": {"strategy": "synthetic", "seeds": seeds}} if seeds else {})


def _judge(written: Mapping[str, Any], has_skill: bool) -> dict[str, Any]:
    name, kind, value = (
        "_".join(re.findall(r"[^\W_]+", written["name"].lower())),
        written["kind"],
        written["value"].strip(),
    )
    if not name or name in _RESERVED:
        raise ValueError(f'a judge cannot be called "{written["name"]}"')
    judge: dict[str, Any] = {"name": name, "description": written["description"].strip()}
    if has_skill:
        judge["if"] = f"annotations.get('category') != '{NEGATIVE}'"
    if kind in ("tool_call_validation", "consulted_docs"):
        return judge | {"builtin": kind}
    if not value:
        raise ValueError(f'the judge "{name}" needs a value')
    if kind in _CHECKS:
        return judge | {
            "arguments": {"value": relative_path(value) if kind == "file_exists" else value},
            "check": _CHECKS[kind],
        }
    scale = {"feedback_type": "bool"} if kind == "rubric" else {"feedback_type": "int", "score_range": list(_SCALE)}
    # A rubric is a template, and the model's words must stay words.
    return judge | scale | {"prompt": re.sub(r"\{(?=[{%#])", "{ ", value)}


def _threshold(written: Mapping[str, Any]) -> dict[str, float]:
    key, (low, high) = ("min_mean", _SCALE) if written["kind"] == "rating" else ("min_pass_rate", (0, 1))
    if not low < written["threshold"] <= high:
        raise ValueError(f'the threshold of "{written["name"]}" must be above {low} and at most {high}')
    return {key: written["threshold"]}
