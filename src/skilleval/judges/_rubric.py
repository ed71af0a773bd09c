"""A model grades the work by your instructions."""

# Annotations are evaluated here: attrs copies them into the __init__ of classes in other modules.
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._core.errors import ConfigError
from skilleval._core.paths import absolute, as_paths
from skilleval._core.score import Score
from skilleval._io.files import StrPath, display_path, source_files
from skilleval._io.sync import in_thread
from skilleval._io.text import text_or_bytes
from skilleval.judges._asking import ModelJudge, Scale, ask, consensus
from skilleval.judges._content import readable
from skilleval.judges._context import Context
from skilleval.judges._evidence import all_exhibits, briefing, fenced, images
from skilleval.judges._prompt_template import fill, template_problems


def as_absolute_paths(paths: StrPath | Iterable[StrPath]) -> tuple[Path, ...]:
    return tuple(map(absolute, as_paths(paths)))


def _check_text(judge: object, attribute: object, text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError("a rubric needs text that says what to look for.")


@frozen
class Rubric(ModelJudge):
    """Pass or fail or, with a `score_range`, a rating. The model sees the task, reply, files and tool calls.

    With `template`, the text is Jinja with the variables of an `eval.yaml` prompt, and chooses what is shown.
    """

    text: str = field(validator=_check_text)
    whole: bool = field(default=True, kw_only=True, repr=False)
    """Whether a rating must be a whole number. It never must on a scale like 0 to 1."""
    context: tuple[Path, ...] = field(default=(), kw_only=True, converter=as_absolute_paths)
    """Files or folders that the judge reads too."""
    template: bool = field(default=False, kw_only=True, repr=False)
    arguments: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)
    name: str = field(default="rubric", kw_only=True)

    async def __call__(self, ctx: Context, /) -> Score:
        prompt, pictures = await in_thread(lambda: (self._prompt(ctx), images(ctx)))
        scale = self._scale()
        return consensus([await ask(ctx, prompt, scale.schema, scale.read, pictures) for _ in range(self.samples)])

    def _scale(self) -> Scale:
        low, high = self.score_range or (0, 1)
        return Scale(self.score_range, self.whole and high - low > 1 and low == int(low) and high == int(high))

    def _prompt(self, ctx: Context) -> str:
        text, shows_work = (
            fill(self.text, ctx, self.arguments, self.max_evidence) if self.template else (self.text, False)
        )
        work = [] if shows_work else fenced(all_exhibits(ctx), self.max_evidence)
        parts = [briefing(ctx, self.max_evidence), *work, *self._context(), f"How to grade:\n{text}"]
        return "\n\n".join([*parts, self._scale().instruction])

    def _context(self) -> Iterable[str]:
        for path in self.context:
            for name, file in source_files(path) if path.is_dir() else [(path.name, path)]:
                if (text := readable(text_or_bytes(file.read_bytes()))) is not None:
                    yield f"Context from {name}:\n{text}"

    def _problems(self) -> Iterable[str]:
        yield from template_problems(self.text) if self.template else ()
        for path in self._sources():
            if not os.path.exists(path):  # noqa: PTH110
                yield f"its context {display_path(path)} does not exist. Correct the path."

    def _sources(self) -> Iterable[Path]:
        return self.context
