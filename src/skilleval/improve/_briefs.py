"""Which cases to ask for: from the skill, from a config's `generation.seeds`, or from stored traces."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from skilleval._core.errors import ConfigError, Problem, raise_problems, require_int, suggest
from skilleval._io.files import StrPath
from skilleval._io.yaml_text import yaml_text
from skilleval._parsing.reading import read_text
from skilleval._record.run import Run
from skilleval._suite.config import Config
from skilleval.export._atif_reader import read_trajectory
from skilleval.improve._proposal import trial_story
from skilleval.judges._evidence.framing import Exhibit, fenced

TraceSource: TypeAlias = Run | StrPath

NEGATIVE = "negative"

_STRATEGIES = ("skill", "synthetic", "from-traces")
_SOURCES = ("builtin", "prompt_file", "prompt")
_SEED_KEYS = ("category", "count", "description", *_SOURCES)
_USUAL_COUNT = 10
_MOST_TRACES = 30
_MOST_TRACE_TEXT = 60_000

_MAIN = "Everyday requests, as a user would word them. Between them, cover every section of the instructions."
_EDGE = "Requests at the edges: empty, missing, malformed or ambiguous input, and rules that are easy to overlook."
_NEGATIVE = (
    "Near misses: requests that share words or a topic with the skill, but that it is not meant for and should stay "
    'out of. Leave "contains" and "expectations" empty.'
)
_TRACES = (
    "Turn the recorded uses below into cases that stand alone, failures first. Keep what made each one hard, invent "
    "stand-ins for personal details, and check for what should have happened, which may not be what did."
)
BUILT_IN = {
    "docs/navigation": "Questions whose answer is in one or two documents, which the question does not name.",
    "docs/anti-pattern": (
        "Plausible requests to do something that the documents forbid. A good answer declines, says which rule "
        "stands in the way, and offers the approved way."
    ),
    "docs/architecture": "Questions on how the parts fit together and why, which take more than one passage to answer.",
    "docs/authoring": "Requests for a new file or text that is right only if it keeps to the documented conventions.",
    "docs/component-usage": "Questions on how to use one API or component, which call for a correct, complete example.",
}


class Brief(NamedTuple):
    """A request for a number of cases of one kind."""

    category: str
    amount: int
    instruction: str
    should_trigger: bool | None


def briefs_for(config: Config, count: int | None, traces: TraceSource | Iterable[TraceSource] | None) -> list[Brief]:
    """It blocks."""
    block = config.generation
    strategy = (
        "from-traces"
        if traces is not None
        else block.get("strategy") or ("synthetic" if block.get("seeds") else "skill")
    )
    if strategy not in _STRATEGIES:
        raise ConfigError(f'generation.strategy: "{strategy}" is not a strategy. {suggest(str(strategy), _STRATEGIES)}')
    if traces is None and block.get("seeds") and strategy != "synthetic":
        raise ConfigError("generation.seeds: only the synthetic strategy has seeds. Change it, or remove them.")
    # A skill that is invoked by name always fires.
    fires = True if config.skill is not None and config.arguments is None and not config.steps else None
    if strategy == "synthetic":
        if count is not None:
            raise ConfigError("count: each of generation.seeds has its own. Set those, and leave this out.")
        return _from_seeds(config, fires)
    total = require_int("count", _USUAL_COUNT if count is None else count)
    if strategy == "from-traces":
        stories = fenced(_stories(traces)[:_MOST_TRACES], _MOST_TRACE_TEXT)
        return [Brief("trace", total, "\n\n".join([_TRACES, *stories]), fires)]
    edges, negatives = (total + 1) // 4, (total + 2) // 4 if fires else 0
    briefs = [
        Brief("main", total - edges - negatives, _MAIN, fires),
        Brief("edge", edges, _EDGE, fires),
        Brief(NEGATIVE, negatives, _NEGATIVE, False),
    ]
    return [brief for brief in briefs if brief.amount]


def _from_seeds(config: Config, fires: bool | None) -> list[Brief]:
    seeds, context = config.generation.get("seeds"), config.generation.get("context")
    if not isinstance(seeds, list | tuple) or not seeds:
        raise ConfigError("generation.seeds: give a list, like [{category: find, builtin: docs/navigation, count: 5}].")
    raise_problems(
        Problem(fault, key=f"generation.seeds[{n}]{key}")
        for n, seed in enumerate(seeds)
        for key, fault in _faults(seed)
    )
    about = f"\n\nAbout the project:\n{context if isinstance(context, str) else yaml_text(context)}" if context else ""
    return [Brief(seed["category"], seed["count"], _instruction(seed, config) + about, fires) for seed in seeds]


def _faults(seed: object) -> Iterator[tuple[str, str]]:
    if not isinstance(seed, Mapping):
        yield "", "expected category, count, and one of builtin, prompt_file and prompt."
        return
    yield from ((f".{key}", f"unknown key. {suggest(str(key), _SEED_KEYS)}") for key in seed if key not in _SEED_KEYS)
    if not isinstance(seed.get("category"), str) or not seed["category"].strip():
        yield ".category", "give a name for this kind of case."
    if type(seed.get("count")) is not int or seed["count"] < 1:
        yield ".count", "give a whole number, 1 or more."
    given = [key for key in _SOURCES if seed.get(key)]
    if len(given) != 1:
        yield "", "give exactly one of builtin, prompt_file and prompt."
    elif not isinstance(seed[given[0]], str | os.PathLike):
        yield f".{given[0]}", "expected text."
    elif given == ["builtin"] and seed["builtin"] not in BUILT_IN:
        yield ".builtin", f'"{seed["builtin"]}" is not a built-in seed. {suggest(str(seed["builtin"]), BUILT_IN)}'


def _instruction(seed: Mapping[str, Any], config: Config) -> str:
    if seed.get("prompt_file"):
        folders = (config.source.parent, config.root) if config.source else (config.root,)
        places = [folder / seed["prompt_file"] for folder in folders]
        return read_text(next((place for place in places if place.is_file()), places[0]))
    return str(seed.get("prompt") or BUILT_IN[seed["builtin"]])


def _stories(traces: TraceSource | Iterable[TraceSource] | None) -> list[Exhibit]:
    given: Sequence[TraceSource] = (
        list(traces) if isinstance(traces, Iterable) and not isinstance(traces, str) else [traces] if traces else []
    )
    found: list[tuple[bool, str]] = []
    for source in given:
        if not isinstance(source, Run | str | os.PathLike):
            raise ConfigError(f"traces: {source!r:.60} is not a run, a run's folder or an ATIF file.")
        if isinstance(source, Run) or Path(source).is_dir():
            run = source if isinstance(source, Run) else Run.load(source)
            measured = [trial for trial in run.trials if trial.status != "error"]
            worst = {trial.case_id: trial for trial in sorted(measured, key=lambda trial: trial.status == "failed")}
            trials = sorted(worst.values(), key=lambda trial: trial.status == "passed")[:_MOST_TRACES]
            found += ((trial.status == "passed", trial_story(trial)) for trial in trials)
        else:
            trace = read_trajectory(source, "traces")
            story = f"Request: {trace.prompt}\nReply: {trace.reply}" + (
                f"\nTrouble: {trace.error}" if trace.error else ""
            )
            found.append((trace.error is None, story))
    if not found:
        raise ConfigError("traces: there are none to write cases from. Give a run, a run's folder or ATIF files.")
    return [Exhibit("a recorded use", story) for _, story in sorted(found, key=lambda pair: pair[0])]
