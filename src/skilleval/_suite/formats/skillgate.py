"""skillgate's evals/cases.yaml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import frozen

from skilleval._core.case import Case
from skilleval._core.paths import relative_path
from skilleval._parsing.document import Node
from skilleval._parsing.reading import locate
from skilleval._parsing.skill import skill_file
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.formats.skillgate_questions import Questions, project_questions, with_questions
from skilleval.judges import Budget, Contains, Golden, MinPages
from skilleval.judges._context import Judge
from skilleval.judges._golden import KINDS

_TOP_KEYS = ("schema", "schema_version", "skill", "cases", "budgets", "judge")
_CASE_KEYS = (
    *("id", "status", "prompt", "should_trigger", "input", "golden", "contains", "min_pages"),
    *("output_optional", "trigger_mode", "budgets", "judge", "tags"),
)
_LIMITS = {"tokens_total": "max_tokens", "max_steps": "max_steps"}
_FOREIGN_CHECKS = ("assertions", "expectations", "expected_output", "expected_behavior", "expected", "checks", "assert")
_TIMEOUT = 300


@frozen
class _Pack:
    """What every case inherits."""

    folder: Path
    limits: Mapping[str, int]
    questions: Questions


def detect(document: Node) -> bool:
    if "cases" not in document:
        return False
    cases = document["cases"].items() if document["cases"].is_list else []
    if any(_word(case["status"]) == "pinned" or "output_path" in case["golden"] for case in cases):
        return True
    # Many an evals.json also has `skill` and `cases`. Read as a pack, its cases would all be drafts.
    if any(key in case for case in cases for key in _FOREIGN_CHECKS):
        return False
    if "skill" in document and "schema" in document and _word(document["schema"]).isdigit():
        return document.path.suffix.lower() != ".json" or any("status" in case for case in cases)
    return document.path.name.lower() in ("cases.yaml", "cases.yml") and (
        "skill" in document or "schema" in document or any("status" in case for case in cases)
    )


def read(document: Node) -> Config | None:
    document.extras(_TOP_KEYS, allowed=("$schema",))
    version = document.first("schema", "schema_version")
    if version.number() not in (None, 1):
        version.complain("only schema 1 is known. Set it to 1 if the file has that form.")
    home = document.path.parent
    folder = enclosing_skill(document.path) or (home.parent if home.name == "evals" else home)
    questions = with_questions(project_questions(folder, document.findings), document["judge"])
    pack = _Pack(folder, _limits(document["budgets"]), questions)

    found = [(node, _case(node, pack)) for node in document["cases"].items()]
    pinned = {case.id for node, case in found if node["status"].choice(("pinned", "draft")) == "pinned" and case}
    cases = unique_cases(found)
    declared = (document["skill"].text() or "").strip() or None
    dataset = Dataset(
        [case for case in cases if case.id in pinned], drafts=[case for case in cases if case.id not in pinned]
    )
    return document.build(
        Config,
        skill=folder if skill_file(folder) else declared or folder,
        dataset=dataset._from(declared_skill=declared),
        root=folder,
        hidden=(document.path,),
        timeout=_TIMEOUT,
        folders=["output"],
    )


def _word(node: Node) -> str:
    """A scalar, read without complaint."""
    return "" if node.is_list or node.is_mapping else (node.text() or "").strip().lower()


def _case(node: Node, pack: _Pack) -> Case | None:
    if not node.is_mapping:
        node.complain("expected a case. Give it an id, a status and a prompt.")
        return None
    extras = node.extras(_CASE_KEYS)
    for key in extras.keys() & _FOREIGN_CHECKS:
        extras[key].leave_out("this format has no such check, so it is only an annotation. Use judge.extra_questions.")
    node["trigger_mode"].flag()  # Triggering is always observed, so either value means the same.
    is_positive = node["should_trigger"].flag() is not False
    is_optional = bool(node["output_optional"].flag())
    strings = [text.strip() for text in node["contains"].texts()]
    questions = with_questions(pack.questions, node["judge"])
    prompt = node["prompt"].required_text("Say what the agent is asked.")

    judges: list[Judge | None] = []
    output = None
    if is_positive:
        output = _output_path(node["golden"])
        judges += [*_output_judges(node, pack, output, strings, is_optional), *questions.values()]
    else:
        for key in ("golden", "contains", "min_pages"):
            if node[key].plain():
                node[key].leave_out("does not apply to a case with should_trigger: false. Remove it.")
    if limits := {**pack.limits, **_limits(node["budgets"])}:
        judges.append(node.build(Budget, **limits))

    files = _files(node["input"], pack.folder)
    return node.build(
        Case,
        node["id"].required_text("Give the case an id.").strip() or f"line {node.value.line}",
        prompt,
        files=files,
        judges=filter(None, judges),
        reference=strings[0] if is_positive and is_optional and strings else None,
        should_trigger=is_positive,
        tags=node["tags"].texts(),
        annotations={key: extra.plain() for key, extra in extras.items()},
    )


def _output_path(golden: Node) -> str | None:
    golden.extras(("output_path", "path", "kind"))
    return _inside(golden["output_path"], "Name the file that the agent writes.") if golden.is_mapping else None


def _output_judges(
    node: Node, pack: _Pack, output: str | None, strings: list[str], optional: bool
) -> Iterator[Judge | None]:
    golden = node["golden"]
    if golden.is_mapping:
        expected = _in_pack(golden["path"].required_text("Name the expected file."), pack.folder)
        yield golden.build(Golden, expected, output, kind=golden["kind"].choice(KINDS) or "text", optional=optional)
    if strings and not optional:
        yield node.build(Contains, *strings, path=output)
    if pages := node["min_pages"].whole():
        if output:
            yield node.build(MinPages, pages, output, optional=optional)
        elif not golden.is_set:
            node["min_pages"].leave_out("there is no file to count the pages of. Name it in golden.output_path.")


def _files(node: Node, folder: Path) -> dict[str, Path | bytes]:
    node.extras(("files", "needs_upload"))
    node["needs_upload"].flag()  # A missing fixture never stops a load, so this has nothing to excuse.
    files: dict[str, Path | bytes] = {}
    for item in node["files"].items():
        if not item.is_mapping:
            item.complain("expected src and dest, such as {src: evals/fixtures/a.csv, dest: a.csv}.")
            continue
        item.extras(("src", "dest"))
        source = _in_pack(item["src"].required_text("Name the fixture."), folder)
        dest = _inside(item["dest"], "Name the file as the agent sees it.")
        if source.is_relative_to(folder / "evals" / "goldens"):
            item["src"].warn("a golden is never given to the agent. If it is an input, move it to evals/fixtures/.")
        elif dest in files and files[dest] != source:
            item["dest"].complain(f'two files would both be "{dest}". Give each its own dest.')
        elif dest:
            files[dest] = source
    return files


def _in_pack(text: str, folder: Path) -> Path:
    rooted = text.strip().replace("\\", "/")
    return locate(rooted[1:] if rooted.startswith("/evals/") else rooted, [folder])


def _inside(node: Node, fix: str) -> str | None:
    text = node.required_text(fix).strip()
    try:
        return relative_path(text) if text else None
    except ValueError as error:
        node.complain(str(error))
        return None


def _limits(node: Node) -> dict[str, int]:
    for extra in node.extras(_LIMITS).values():
        extra.leave_out(f"is not a budget, so it is not enforced. Use {' or '.join(_LIMITS)}.")
    return {name: limit for key, name in _LIMITS.items() if (limit := node[key].whole(1)) is not None}
