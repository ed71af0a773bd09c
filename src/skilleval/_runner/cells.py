"""The combinations of a matrix."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from attrs import frozen

from skilleval._core.errors import ConfigError
from skilleval._suite.config import Config
from skilleval.backends._as_model import on_model
from skilleval.backends._base import Backend, Function
from skilleval.backends._programs.base import Program

_FIELDS = {"model": "model", "effort": "effort", "subagent": "subagent_model", "subagent_model": "subagent_model"}


@frozen
class Cell:
    labels: Mapping[str, str]
    levels: Mapping[str, Any]

    def config(self, config: Config, inputs: Sequence[str]) -> Config:
        """`inputs` are the factors that are fields of the cases' input."""
        changes = {_FIELDS[name]: each for name, each in self.levels.items() if name in _FIELDS}
        return config.evolve(**changes, input={**config.input, **{name: self.levels[name] for name in inputs}})

    def backend(self, default: Backend | None) -> Backend:
        backend: Backend = self.levels["backend"] if default is None else default
        if "model" not in self.levels or backend.model is None:
            return backend
        if not isinstance(backend, Program):
            raise ConfigError(f"models: the {backend.name} backend has a model of its own. List backends instead.")
        return on_model(backend, self.levels["model"])


def input_factors(factors: Mapping[str, Any]) -> list[str]:
    return [name for name in factors if name not in _FIELDS]


def cells_of(factors: Mapping[str, Sequence[Any]]) -> list[Cell]:
    for name, levels in factors.items():
        if isinstance(levels, str) or not levels:
            raise ConfigError(f"matrix: give a list for {name}, with one or more in it.")
    labelled = [list(zip(_labels(name, levels), levels, strict=True)) for name, levels in factors.items()]
    cells = [
        Cell(*({name: pair[side] for name, pair in zip(factors, row, strict=True)} for side in (0, 1)))
        for row in product(*labelled)
    ]
    if len(cells) < 2:
        raise ConfigError(
            "matrix: there is nothing to compare. Give two or more models, backends, versions or efforts."
        )
    return cells


def _labels(factor: str, levels: Sequence[Any]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for level in levels:
        if isinstance(level, Function):
            label = getattr(level.function, "__name__", level.name)
        elif isinstance(level, Backend):
            label = f"{level.name} ({level.model})" if level.model else level.name
        elif level is None:
            label = "no skill" if factor == "version" else "default"
        else:
            label = os.fspath(level) if isinstance(level, os.PathLike) else str(level)
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} #{seen[label]}"
