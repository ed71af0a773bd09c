"""A Context for a unit test of a judge."""

from __future__ import annotations

import atexit
import dataclasses
import enum
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from skilleval._collect.files import Files
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import Attempt, StoredFile
from skilleval._core.case import Case
from skilleval._core.chat import Model, Reply, Request
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.events import Event, SkillLoaded, last_message
from skilleval._core.logs import shorten
from skilleval._core.paths import relative_path
from skilleval._io.files import remove_tree
from skilleval.judges._context import Context
from skilleval.models._journalled import ask_model
from skilleval.models._typed_reply import ANSWER_KEY


def context(
    reply: str = "",
    *,
    files: Mapping[str, str | bytes | Path] | None = None,
    events: Iterable[Event] = (),
    case: Case | None = None,
    model: Model | Sequence[object] | None = None,
) -> Context:
    """Makes the `Context` that a judge would get after an agent's work, for a unit test of the judge.

    Args:
        reply: The agent's reply. By default it is the last message in `events`.
        files: The files that the agent wrote. Each workspace path has text, bytes, or the `Path` of a file or folder.
        events: The agent's transcript.
        case: The case. Its files are in the workspace too, and one that is also in `files` counts as edited.
        model: The judge model, or a list of the answers that it gives in turn: instances, dicts or plain values.

    Returns:
        The context to call the judge with.

    Raises:
        ConfigError: An argument has the wrong type, or a path is outside the workspace.
    """
    case, transcript = Case("test") if case is None else case, tuple(events)
    _expect("reply", reply, str, "text")
    _expect("case", case, Case, "a Case")
    _expect("files", files or {}, Mapping, 'a mapping like {"notes.md": "text"}')
    for event in transcript:
        _expect("events", event, Event, "from skilleval.events")
    judge_model = None if model is None else partial(_ask, _as_model(model))
    # It stays until the process ends, because a test may keep the files and drop the context.
    folder = Path(tempfile.mkdtemp(prefix="skilleval-context-")).resolve()
    atexit.register(remove_tree, folder)
    inputs, written = _write(folder, case.files), _write(folder, files or {})
    attempt = Attempt(
        case_id=case.id,
        prompt=case.prompt,
        reply=reply or last_message(transcript),
        triggered=any(isinstance(event, SkillLoaded) for event in transcript),
        files=tuple(StoredFile(path=path, places=(path,), edited=path in inputs) for path in written),
    )
    outputs = Outputs(
        files=Files(written),
        edited=inputs.keys() & written.keys(),
        declared=(),
        attempt=attempt,
        read_transcript=lambda: transcript,
        folder=folder,
        case=case,
    )
    return Context(case, outputs, prompt=case.prompt, model=judge_model)


def _expect(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ConfigError(f"{name}: must be {wanted}, not {value!r:.60}.")


def _write(folder: Path, files: Mapping[str, str | bytes | Path]) -> dict[str, Path]:
    """Puts the files in the folder, and gives the place of each by its workspace path."""
    written: list[Path] = []

    def copy(source: str | Path, target: str | Path) -> None:
        written.append(Path(shutil.copy(source, target)))

    for name, content in files.items():
        _expect(f"files: {name}", content, str | bytes | Path, "text, bytes or a Path")
        try:
            target = folder / relative_path(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, Path):
                target.write_bytes(content.encode() if isinstance(content, str) else content)
                written.append(target)
            elif content.is_dir():
                shutil.copytree(content, target, copy_function=copy, dirs_exist_ok=True)
            else:
                copy(content, target)
        except (OSError, ValueError) as error:
            raise ConfigError(f"files: {name}: {error}") from None
    return {path.relative_to(folder).as_posix(): path for path in written}


async def _ask(model: Model, request: Request) -> Reply:
    return await ask_model(model, request, None, "")


def _as_model(given: Model | Sequence[object]) -> Model:
    if callable(given):
        return given
    _expect("model", given, list | tuple, "a model, or a list of its answers")
    answers = list(given)

    async def scripted(request: Request) -> Reply:
        if not answers:
            last = shorten(request.turns[-1].text, 300)
            raise SkillEvalError(f"context(model=) has no answer left for this request: {last}")
        return _as_reply(answers.pop(0), request)

    return scripted


def _as_reply(answer: object, request: Request) -> Reply:
    if isinstance(answer, Reply):
        return answer
    data = json.loads(json.dumps(answer, default=_as_data))
    if list((request.schema or {}).get("properties", ())) == [ANSWER_KEY]:
        is_whole = isinstance(data, dict) and ANSWER_KEY in data
        data = data if is_whole else {ANSWER_KEY: data}
    return Reply(data if isinstance(data, str) else json.dumps(data))


def _as_data(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(type(value)):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise ConfigError(f"model: {value!r:.60} is not an answer. Give an instance of what is asked for, or JSON data.")
