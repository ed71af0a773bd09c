"""A model grades the work by your instructions."""

# Annotations are evaluated here: attrs copies them into the __init__ of classes in other modules.
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._collect.new_files import NEW_FILES
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.paths import absolute, as_paths
from skilleval._core.score import Score
from skilleval._documents import Damaged, NotText, Unreadable, read_text
from skilleval._io.files import StrPath, display_path, source_files
from skilleval._io.sync import in_thread
from skilleval.judges._asking import ModelJudge, Scale, ask_for_score
from skilleval.judges._context import Context
from skilleval.judges._evidence.framing import briefing
from skilleval.judges._evidence.gathering import all_parts, input_parts, long_briefing_parts, output_parts
from skilleval.judges._evidence.parts import Part, PicturePart
from skilleval.judges._evidence.showing import Showing
from skilleval.judges._prompt_template import Filled, fill, template_problems


def as_absolute_paths(paths: StrPath | Iterable[StrPath]) -> tuple[Path, ...]:
    return tuple(map(absolute, as_paths(paths)))


def _check_text(judge: object, attribute: object, text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError("a rubric needs text that says what to look for.")


@frozen
class Rubric(ModelJudge):
    """Has the judge model grade a trial by your criteria. The model sees the task, inputs, outputs and tool calls.

    If the evidence is longer than `max_evidence`, it gets room in this order. The same holds for expectations.

    1. The list of tool calls, in up to half of the room.
    2. What the agent said, its new files, the diffs of its edits, and the names of the files that it deleted.
    3. The case's inputs, each edited file in full, and the results of tools. A third of the room after the list of
       calls is reserved for these, if they need it.
    4. Files outside the declared outputs.
    5. Build output and lock files.
    6. The project's unchanged files, without hidden ones, and only if all of them fit.

    The model can fetch the rest with three tools, which reach nothing but the evidence. `read_part` gives up to half of
    `max_evidence` characters, `search` gives the first 30 matches of a text, and `see_page` gives up to 12 pages or
    images in all. The model has 6 turns, each with up to 10 calls and `max_evidence` characters. A resumed run does not
    pay for these turns again.

    A model that cannot call tools lists the same calls under "fetch" in its JSON answer. A model that rejects the
    tools, the images or the length is asked again without them, or with half as much text. A model that is too small
    to hold what it fetches is asked without fetching.

    Its `timeout` is 1800 seconds by default.

    Args:
        text: What to grade.
        score_range: The lowest and the highest rating. Without it, the result is pass or fail.
        model: A model, or its name, in place of the runner's judge model.
        samples: How many times to ask. The result is the lower median of the ratings, or the majority of the verdicts.
            A tie fails.
        max_evidence: The characters of evidence in the first request, 60,000 by default. The model can fetch the rest.
        whole: Whether a rating must be a whole number. This does not apply to a scale such as 0 to 1.
        context: Files or folders that the model also reads. The agent does not get them.
        template: Whether `text` is a Jinja template with the variables of an `eval.yaml` prompt. The template then
            chooses what the model sees.
        arguments: Your own values for the template.
    """

    text: str = field(validator=_check_text)
    whole: bool = field(default=True, kw_only=True, repr=False)
    context: tuple[Path, ...] = field(default=(), kw_only=True, converter=as_absolute_paths)
    template: bool = field(default=False, kw_only=True, repr=False)
    arguments: Mapping[str, Any] = field(factory=dict, kw_only=True, repr=False)
    name: str = field(default="rubric", kw_only=True)

    async def __call__(self, ctx: Context, /) -> Score:
        parts, prompt = await in_thread(self._request, ctx)
        return await ask_for_score(ctx, parts, self.max_evidence, prompt, self._scale(), self.samples)

    def _scale(self) -> Scale:
        low, high = self.score_range or (0, 1)
        return Scale(self.score_range, self.whole and high - low > 1 and low == int(low) and high == int(high))

    def _request(self, ctx: Context) -> tuple[list[Part], Callable[[Showing], str]]:
        """The evidence, and the function that places it in the prompt."""
        filled = fill(self.text, ctx, self.arguments) if self.template else Filled(self.text)
        above = long_briefing_parts(ctx, self.max_evidence)
        if filled.shows_work:
            printed = {part.label for part in filled.parts}
            pictures = [part for part in output_parts(ctx) if isinstance(part, PicturePart)]
            above += [part for part in (*input_parts(ctx), *pictures) if part.label not in printed]
        else:
            above += all_parts(ctx)
        opening, context = briefing(ctx, self.max_evidence), list(self._context())

        def prompt(showing: Showing) -> str:
            evidence = [*(showing.blocks[part] for part in above if part in showing.blocks), *showing.appendix()]
            instructions = [f"How to grade:\n{filled.with_blocks(showing.blocks)}", self._scale().instruction]
            return "\n\n".join([opening, *evidence, *context, *instructions])

        return [*above, *filled.parts], prompt

    def _context(self) -> Iterable[str]:
        for path in self.context:
            for name, file in source_files(path) if path.is_dir() else [(path.name, path)]:
                try:
                    yield f"Context from {name}:\n{read_text(file.read_bytes(), name)}"
                except NotText:
                    continue
                except (Damaged, Unreadable) as error:
                    raise SkillEvalError(f"The judge's context cannot be read. {error}") from None

    def _reads(self) -> Iterable[str]:
        return [*super()._reads(), NEW_FILES] if self.template else super()._reads()

    def _problems(self) -> Iterable[str]:
        yield from template_problems(self.text) if self.template else ()
        for path in self._sources():
            if not os.path.exists(path):  # noqa: PTH110
                yield f"its context {display_path(path)} does not exist. Correct the path."

    def _sources(self) -> Iterable[Path]:
        return self.context
