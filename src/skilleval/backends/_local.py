"""An agent simple enough for a small model: it picks a skill or none, and then answers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from skilleval import models
from skilleval._core.chat import Reply, Request, Turn
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.events import Message, SkillLoaded
from skilleval._core.logs import cut_notice
from skilleval._io.files import StrPath, source_files
from skilleval._io.sync import in_thread
from skilleval._io.text import text_or_bytes
from skilleval.backends._base import Backend
from skilleval.backends._skill_text import fill_arguments
from skilleval.backends._task import Task
from skilleval.models._local import DEFAULT_MODEL

if TYPE_CHECKING:
    from skilleval._parsing.skill import Skill

_MOST_INPUT_BYTES = 12_000
_MOST_PICK_TOKENS = 96
# Both arms of a comparison get this, so that only the skill differs.
_REPLY_STYLE = "Answer in one short sentence, unless the request needs more."

# A small model follows examples far better than instructions. It also sorts by topic far better than it
# decides whether it needs help, and it leans toward the last example, so the order matters.
_EXAMPLE_SKILL = (
    "chess-coach",
    "Explains chess openings, tactics and endgames. Use for questions about chess.",
)
_EXAMPLES = (
    ("What is the currency of Japan?", None),
    ("How tall is Mount Everest?", None),
    ("How does a knight move in chess?", _EXAMPLE_SKILL[0]),
)


class Local(Backend):
    """A backend that runs a real, very small model on this machine, with no key. It needs the `local` extra.

    A trial has two steps. First the model sees the skill's name and description, and picks that skill or none. Only a
    pick counts as a trigger, and an explicit invocation skips this step. Then the model answers the prompt, with the
    body of a picked skill as its system prompt. With the skill or without it, the model is asked to be brief. It has no
    tools, so its reply is its only output.

    The case's input files are put before the prompt, up to 12,000 bytes in all. The trial gets a note if a file or the
    reply was cut. A prompt that does not fit in the context is an `error`.

    Args:
        model: The model to load, as for `models.Local`.
        threads: The number of CPU threads. By default it is the number of physical cores, up to 8.
        context: The most tokens in a request and its reply together.
        temperature: The sampling temperature of both steps.
        max_tokens: The most tokens in a reply.

    Raises:
        ConfigError: An argument is not valid.
    """

    supports = frozenset({"system_prompt"})

    def __init__(
        self,
        model: StrPath = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        context: int = 8192,
        temperature: float = 0.3,
        max_tokens: int = 256,
    ) -> None:
        if not isinstance(temperature, int | float) or not temperature >= 0:
            raise ConfigError(f"temperature: expected a number from 0, not {temperature!r}")
        if not isinstance(max_tokens, int) or max_tokens < 1:
            raise ConfigError(f"max_tokens: expected a whole number from 1, not {max_tokens!r}")
        self._chat = models.Local(model, threads=threads, context=context)
        self._temperature = temperature
        self._max_tokens = max_tokens
        self.model = self._chat.model

    def _arguments(self) -> dict[str, Any]:
        return {"env": {}, "temperature": self._temperature, "max_tokens": self._max_tokens}

    async def __aenter__(self) -> Self:
        from importlib.metadata import version

        await self._chat.__aenter__()
        self.version = self.version or f"xllamacpp {version('xllamacpp')}"
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._chat.__aexit__()

    async def __call__(self, task: Task, /) -> str:
        async with self:
            skill, prompt = task.skill, task.prompt
            if skill is not None and task.arguments is not None:
                prompt = task.arguments or "Follow your instructions."
            elif skill is not None and not await self._picks_skill(skill, task):
                skill = None
            instructions = None
            if skill is not None:
                task.emit(SkillLoaded(skill.name))
                instructions = fill_arguments(skill.body, task.arguments or "").strip()
            files = await in_thread(_input_texts, task.workspace, task.inputs, task.logs.notes)
            request = Request(
                [Turn("user", "\n\n".join([*files, prompt]))],
                system="\n\n".join(filter(None, [instructions, _REPLY_STYLE, task.settings.system_prompt])),
                max_tokens=self._max_tokens,
                temperature=self._temperature,
            )
            reply = await self._ask(request, task)
        if reply.stop == "length":
            task.logs.notes.append("The reply was cut short. Raise max_tokens or context to see all of it.")
        task.emit(Message(reply.text))
        return reply.text

    async def _picks_skill(self, skill: Skill, task: Task) -> bool:
        """Whether the model chooses to load the skill for this prompt."""
        none = "other" if skill.name == "general" else "general"
        topics = dict([_EXAMPLE_SKILL, (skill.name, skill.description), (none, "Anything else.")])
        listing = "\n".join(f"- {name}: {description}" for name, description in topics.items())
        examples = [
            turn
            for question, answer in _EXAMPLES
            for turn in (Turn("user", f"Request: {question}"), Turn("assistant", json.dumps(answer or none)))
        ]
        request = Request(
            [*examples, Turn("user", f"Request: {task.prompt}")],
            system=f"Name the topic of each request. Topics:\n{listing}",
            schema={"enum": [skill.name, none]},
            max_tokens=_MOST_PICK_TOKENS,
            temperature=self._temperature,
        )
        reply = await self._ask(request, task)
        try:
            return bool(json.loads(reply.text) == skill.name)
        except ValueError:
            raise SkillEvalError(f"the local model's choice of skill is unreadable: {reply.text!r}") from None

    async def _ask(self, request: Request, task: Task) -> Reply:
        reply = await self._chat(request)
        task.emit(reply.usage)
        task.logs.stdout.write(f"{reply.text}\n".encode(errors="replace"))
        return reply


def _input_texts(workspace: Path, inputs: Sequence[str], notes: list[str]) -> list[str]:
    """Each input file as text for the prompt. What had to be left out is added to `notes`."""
    files: list[tuple[str, Path]] = []
    for name in inputs:
        if (workspace / name).is_dir():
            files += [(f"{name}/{inner}", file) for inner, file in source_files(workspace / name)]
        elif (workspace / name).is_file():
            files.append((name, workspace / name))
    shown = []
    room = _MOST_INPUT_BYTES
    # Smallest first, so that one large file does not crowd out the rest.
    for name, path in sorted(files, key=lambda file: file[1].stat().st_size):
        with path.open("rb") as file:
            start = file.read(room)
        # The cut may fall inside a character, and a few bad bytes do not make a file binary.
        text = text_or_bytes(start.decode(errors="replace").encode())
        if isinstance(text, bytes):
            notes.append(f"The local model was not shown {name}, which is not text.")
            shown.append(f"File {name} is not text.")
            continue
        room -= len(start)
        if cut := path.stat().st_size - len(start):
            notes.append(f"The local model was shown only the first {len(start):,} bytes of {name}.")
            text += cut_notice(cut, "bytes")
        shown.append(f"File {name}:\n{text}")
    return shown
