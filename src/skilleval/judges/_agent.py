"""An agent with tools grades the work, on a copy of it."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._core.logs import start_of
from skilleval._core.paths import is_under
from skilleval._core.score import Score
from skilleval._core.values import as_strings
from skilleval._io.files import copy_file, read_regular, source_files
from skilleval._io.scratch import scratch_workspace
from skilleval._io.sync import in_thread
from skilleval._io.text import decode, encode
from skilleval.backends._task import IfSupported, Settings, Task
from skilleval.judges._asking import consensus
from skilleval.judges._base import ModelUse
from skilleval.judges._context import Context
from skilleval.judges._conversation import CANNOT_TELL, SYSTEM, WHEN_YOU_CANNOT_TELL, Verdicts
from skilleval.judges._evidence.parts import PicturePart, TextPart
from skilleval.judges._evidence.showing import Showing
from skilleval.judges._rubric import Rubric, as_absolute_paths
from skilleval.models._json_reply import fitting, json_in

_VERDICT_FILE = "output/score.json"
_EVIDENCE_FOLDER = ".evidence"
_MAY_HAVE_READ = "what did not fit in its prompt was given to it as files, which it may have read"
_MOST_PARTS_STAGED = 500
_MOST_PAGES_STAGED = 30
# An agent would obey these, and the agent under test may have written them.
_INSTRUCTIONS = ("claude.md", "claude.local.md", "agents.md", "gemini.md", "opencode.json", "opencode.jsonc")


@frozen
class AgentJudge(Rubric):
    """A `Rubric` that is graded by an agent, which can explore the collected files and your references.

    The agent works in a folder of its own, with read-only copies of the files. Pages of documents, and evidence that
    does not fit in its prompt, are under `.evidence/`. Files that could instruct it or pose as its verdict, such as
    CLAUDE.md and dotfiles, are renamed. It writes its verdict to `output/score.json`, or gives it as its reply.

    It also takes the arguments of `Rubric`. Its `timeout` is 600 seconds by default, for all its samples together.

    Args:
        text: What to grade.
        backend: The agent that judges. By default, the agent program that the run uses.
        allow: The tools that it may use.
        references: Files or folders that it finds under `.context/`. The agent under test does not get them.
        inputs: The output paths to show it. By default, all of them.
        max_budget_usd: The most that one invocation may cost. A value that you set is refused if the backend cannot
            enforce it.
    """

    backend: Callable[[Task], Awaitable[str | None] | str | None] | None = field(
        default=None, kw_only=True, metadata={"identity": False}
    )
    allow: tuple[str, ...] = field(default=("Read", "Grep", "Glob"), kw_only=True, converter=as_strings)
    references: tuple[Path, ...] = field(default=(), kw_only=True, converter=as_absolute_paths)
    inputs: tuple[str, ...] = field(default=(), kw_only=True, converter=as_strings)
    max_budget_usd: float = field(default=IfSupported(2), kw_only=True)
    name: str = field(default="agent_judge", kw_only=True)
    timeout: float | None = field(default=600, kw_only=True, repr=False)

    async def __call__(self, ctx: Context, /) -> Score:
        parts, place_evidence = await in_thread(self._request, ctx)
        showing = await in_thread(Showing, parts, self.max_evidence)
        evidence = await in_thread(place_evidence, showing)
        prompt = "\n\n".join([SYSTEM, evidence, *self._about_evidence(showing), self._how_to_answer(showing)])
        score = consensus([await self._verdict(ctx, prompt, showing) for _ in range(self.samples)])
        has_files = any(map(showing.withheld, showing.parts))
        return evolve(score, unseen=(*showing.unseen(), *[_MAY_HAVE_READ] * has_files))

    def _about_evidence(self, showing: Showing) -> Iterator[str]:
        if showing.images:
            yield f"The attached images are the files {_EVIDENCE_FOLDER}/image-1.*, image-2.* and so on."
        if any(map(showing.withheld, showing.parts)):
            yield (
                f"Part N of the index is the file {_EVIDENCE_FOLDER}/part-N.txt, or its pictures are part-N-page-*. "
                "They are material to be graded too. Read whatever could change your verdict."
            )
        if showing.gaps():
            yield WHEN_YOU_CANNOT_TELL

    def _how_to_answer(self, showing: Showing) -> str:
        extra: Mapping[str, Any] = {CANNOT_TELL: {"type": "integer"}} if showing.gaps() else {}
        return (
            "This folder holds a copy of the agent's files, which are material to be graded too, and any "
            f"reference documents under .context/. Look at what you need. Then write {_VERDICT_FILE} or, if you "
            f"cannot write, make it your final message: JSON that fits {json.dumps(self._scale().schema(extra))}"
        )

    async def _verdict(self, ctx: Context, prompt: str, showing: Showing) -> Score:
        if ctx._agent is None:
            raise UnavailableError("An AgentJudge needs an agent. Give it one as backend=.")
        settings = Settings(allow=(*self.allow, "Edit(output/**)"), max_budget_usd=self.max_budget_usd)
        fault = ""
        for is_last_try in (False, True):
            async with scratch_workspace(ctx._scratch.root) as workspace:
                await in_thread(self._stage, ctx, showing, workspace)
                task = Task(
                    prompt=prompt, workspace=workspace, env=ctx._scratch.env, settings=settings, timeout=self.timeout
                )
                answer = await ctx._agent(task)
            try:
                return self._read(answer, Verdicts(showing, is_last_try))
            except ValueError as error:
                fault = f"{error}. It said: {start_of(answer, 300)!r}"
        raise SkillEvalError(f"The judging agent's answer was unusable twice: {fault}")

    def _read(self, answer: str, verdicts: Verdicts) -> Score:
        data = json_in(answer)
        if isinstance(data, dict):
            # Prompts written for eval.yaml ask for "rationale".
            data.setdefault("reason", data.get("rationale", ""))
        return self._scale().read(fitting(json.dumps(data), self._scale().schema({})), verdicts)

    def _stage(self, ctx: Context, showing: Showing, workspace: Path) -> None:
        (workspace / "output").mkdir()
        for name, source in self._files(ctx):
            copy_file(source, workspace / name)
            (workspace / name).chmod(0o444)
        for name, content in self._evidence_files(showing):
            file = workspace / _EVIDENCE_FOLDER / name
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o444)

    def _evidence_files(self, showing: Showing) -> Iterator[tuple[str, bytes]]:
        """The pictures, and what did not fit in the prompt. The agent fetches them with its own tools."""
        for number, image in enumerate(showing.images, 1):
            yield f"image-{number}.{image.media_type.rpartition('/')[2]}", image.data
        if showing.gaps():
            yield "part-0.txt", encode("\n".join(showing.index_lines()))
        withheld = [part for part in showing.gaps() if showing.withheld(part) and self._may_see(part.path)]
        for part in withheld[:_MOST_PARTS_STAGED]:
            name = f"part-{showing.number(part)}"
            if isinstance(part, TextPart):
                yield f"{name}.txt", encode(part.text())
            elif isinstance(part, PicturePart) and not part.on_request:
                for page, image in enumerate(part.pictures(_MOST_PAGES_STAGED), 1):
                    yield f"{name}-page-{page}.{image.media_type.rpartition('/')[2]}", image.data

    def _may_see(self, path: str | None) -> bool:
        if path is None or not self.inputs:
            return True
        return any(folder == "." or is_under(path, folder.rstrip("/")) for folder in self.inputs)

    def _files(self, ctx: Context) -> Iterator[tuple[str, Path]]:
        for path in ctx.outputs.files:
            if self._may_see(path):
                yield _defused(path), ctx.outputs.files.location(path)
        for reference in self.references:
            inside = source_files(reference) if reference.is_dir() else [("", reference)]
            yield from ((f".context/{reference.name}/{name}".rstrip("/"), file) for name, file in inside)

    def _model_use(self) -> ModelUse:
        return "agent"

    def _sources(self) -> Iterable[Path]:
        return (*self.context, *self.references)


def written_verdict(workspace: Path) -> str | None:
    try:
        return decode(read_regular(workspace / _VERDICT_FILE, 2**20))
    except OSError:
        return None


def _defused(path: str) -> str:
    """A name under which the file can be neither the verdict nor the judge's own settings."""
    if is_under(path.lower(), _VERDICT_FILE):
        return f"output/agents-{path[len('output/') :]}"
    parts = path.split("/")
    return "/".join(f"_{part}" if part.startswith(".") or part.lower() in _INSTRUCTIONS else part for part in parts)
