"""From a model's answer to draft cases that can be trusted to load and to measure something."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from typing import Any

from skilleval._core.case import Case
from skilleval._core.wording import format_list
from skilleval._io.text import encode
from skilleval._io.yaml_text import yaml_text
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.templates import case_fields, render
from skilleval.improve._author import TEXT, TEXTS
from skilleval.improve._briefs import Brief
from skilleval.judges import Contains
from skilleval.models._json_reply import closed_object

MODEL_WRITTEN = "model-written"

_FIELD = re.compile(r"""\binput(?:\.get\(["']|\[["']|\.)([^\W\d][\w-]*)|(?<![${])\{([^\W\d][\w-]*)\??\}""")
_INPUT_FILE = "input.yaml"
_BINARY_SUFFIXES = (
    *(".xlsx", ".xlsm", ".xlsb", ".xltx", ".xls", ".ods", ".docx", ".docm", ".dotx", ".doc", ".odt", ".pdf"),
    *(".pptx", ".pptm", ".potx", ".ppt", ".odp", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".zip", ".gz", ".tar"),
    *(".parquet", ".sqlite", ".mp3", ".mp4", ".wav"),
)
_RULES = """\
For each case give:
- "id": a few lower-case words with hyphens.
- "prompt": all that the user says. It must not give the answer away, or say which skill or document to use.
- "files": any small text files that the request needs, with invented data. You cannot write a workbook, \
a Word file, a PDF or a picture, so ask about a CSV or Markdown file instead.
- "contains": exact strings that every right answer must hold, such as a name or a number. Often there are none.
- "expectations": one to three sentences about a right answer, each of which a grader can find true or false."""


class Drafter:
    """Takes cases one by one, and remembers them so that none is repeated."""

    def __init__(self, config: Config, known: Iterable[Case], docs: Collection[str], author: str) -> None:
        self._config, self._docs, self._author = config, docs, author
        self._known = list(known)
        self._templates = [template for template in (config.prompt, config.arguments) if template]
        self._templates += (template for step in config.steps for template in (step.prompt, step.arguments) if template)
        named = (match[1] or match[2] for template in self._templates for match in _FIELD.finditer(template))
        usual = (key for case in config.dataset for key, value in case.input.items() if isinstance(value, str))
        self._fields = sorted({*named, *usual} - {"prompt", *config.input})
        self._has_input_file = any(_INPUT_FILE in case.files for case in config.dataset)

    @property
    def schema(self) -> dict[str, Any]:
        files = {"type": "array", "items": closed_object(path=TEXT, content=TEXT)}
        case: dict[str, Any] = {"id": TEXT, "prompt": TEXT, "files": files, "contains": TEXTS, "expectations": TEXTS}
        case |= {"input": closed_object(**dict.fromkeys(self._fields, TEXT))} if self._fields else {}
        case |= {"expected_files": TEXTS} if self._docs else {}
        return closed_object(cases={"type": "array", "items": closed_object(**case)})

    @property
    def rules(self) -> str:
        lines = [_RULES]
        if self._fields:
            lines.append(f'- "input": the values of {", ".join(self._fields)}, which the agent is given too.')
        if self._docs:
            lines.append('- "expected_files": the documents, named as above, that an agent has to read.')
        if self._templates:
            lines += ["The agent is sent this template, filled in from the case:", *self._templates]
        if prompts := [case.prompt[:200] for case in self._known if case.prompt]:
            lines += ["These exist already. Write different ones:", *(f"- {prompt}" for prompt in prompts[-60:])]
        return "\n".join(lines)

    def draft(self, written: Mapping[str, Any], brief: Brief) -> Case:
        """Raises ValueError to say why it is of no use."""
        prompt, is_negative = written["prompt"].strip(), brief.should_trigger is False
        contains, expectations = (() if is_negative else _texts(written[key]) for key in ("contains", "expectations"))
        if not prompt:
            raise ValueError("it has no prompt.")
        if not (is_negative or contains or expectations or self._config.judges):
            raise ValueError("nothing would judge the work.")
        expected_files = _texts(written["expected_files"]) if self._docs else ()
        if unknown := [name for name in expected_files if name not in self._docs]:
            raise ValueError(f"it expects documents that do not exist: {format_list(unknown)}.")
        values = {key: written["input"][key] for key in self._fields}
        files = {file["path"]: encode(file["content"]) for file in written["files"]}
        if self._has_input_file:
            files[_INPUT_FILE] = encode(yaml_text({"prompt": prompt, **values}))
        annotations: dict[str, Any] = {"category": brief.category, "written_by": self._author}
        case = Case(
            self._free_id(written["id"], brief.category),
            prompt,
            input=values,
            files=files,
            annotations=annotations | ({"expected_files": list(expected_files)} if expected_files else {}),
            expectations=expectations,
            judges=[Contains(*contains)] if contains else [],
            should_trigger=brief.should_trigger,
            tags=[MODEL_WRITTEN, brief.category],
        )
        self._check(case)
        self._known.append(case)
        return case

    def _check(self, case: Case) -> None:
        if hidden := [name for name in case.files if name.startswith(".")]:
            raise ValueError(f"its file {hidden[0]} could pass for the agent's own settings.")
        if clash := next((name for name in case.files for other in case.files if other.startswith(f"{name}/")), None):
            raise ValueError(f"{clash} is both a file and a folder.")
        if binary := [name for name in case.files if name.lower().endswith(_BINARY_SUFFIXES)]:
            raise ValueError(f"its file {binary[0]} is plain text, under the name of a binary format.")
        self._check_leaks(case)
        if twin := next((known for known in self._known if self._task(known) == self._task(case)), None):
            raise ValueError(f"it repeats {twin.id}.")

    def _check_leaks(self, case: Case) -> None:
        """A string may be a fact to carry over from the prompt. That is a leak only if nothing else is checked."""
        template = self._config.prompt or self._config.arguments or ""
        sent = render(template, {**case_fields(case), **self._config.input})
        whole = Case(case.id, f"{case.prompt}\n{sent}", judges=case.judges)
        leaks = [finding for finding in Dataset([whole]).lint() if finding.code == "answer-in-prompt"]
        strings = [string for judge in case.judges if isinstance(judge, Contains) for string in judge.strings]
        if leaks and not (len(leaks) < len(strings) or case.expectations or self._config.judges):
            raise ValueError(leaks[0].message.partition('". ')[0] + '".')

    def _task(self, case: Case) -> object:
        """Without case, spacing or punctuation."""
        said = " ".join([case.prompt, *(str(case.input.get(key, "")) for key in self._fields)])
        return re.findall(r"\w+|[-+*/=<>]", said.casefold()), sorted(case.files.keys() - {_INPUT_FILE})

    def _free_id(self, wanted: str, category: str) -> str:
        stem = "-".join(re.findall(r"[^\W_]+", wanted.lower() or category))[:50].strip("-") or "case"
        taken = {case.id.casefold() for case in self._known}
        return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in taken)


def _texts(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, values))))
