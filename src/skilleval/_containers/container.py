"""What a user says about a container."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, field, frozen

from skilleval._core.errors import ConfigError, raise_problems
from skilleval._io.files import StrPath

_NAME = re.compile(r"[A-Za-z0-9][\w.:/@+-]*", re.ASCII)
_LEAST_MEMORY_MB = 6  # Docker's own minimum


def _as_dockerfile(given: StrPath | None) -> Path | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike) or "\n" in os.fspath(given):
        raise ConfigError(f"Container: dockerfile must be the path of a Dockerfile, not {given!r:.60}.")
    path = Path(given).expanduser().absolute()
    return path / "Dockerfile" if path.is_dir() else path


@frozen(kw_only=True)
class Adjustments:
    """How a Harbor task's container differs from what its Dockerfile alone would give."""

    emptied: tuple[str, ...] = ()
    """Folders of the context that the build sees as empty. That is how a baseline goes without skills."""
    added: tuple[tuple[str, Path], ...] = ()
    """Files to put in those folders, each with its name in the context."""
    workdir: str | None = None
    user: str | None = None
    build_timeout: float | None = None


@frozen
class Container:
    """A sandbox that gives each trial a new container, under Docker or Podman. Pass it as `sandbox=`.

    A case can have its own, as `overrides={"sandbox": container}`. Either every case of a run has a container, or none
    has. The agent runs as the image's `USER`, with the image's variables. The `ENTRYPOINT` is not run. The collected
    files belong to you.

    Args:
        image: The name of an image, such as "python:3.12-slim". It needs `/bin/sh` and the usual small tools.
            BusyBox is enough.
        dockerfile: In place of `image`: a Dockerfile, or its folder. That folder is the build's context,
            without eval material, stored runs, `.git` and the skill's `SKILL.md`. The image is named
            `localhost/skilleval:<hash>`. The hash covers those files, and the base images that the engine lists.
        cpus: How many CPUs a trial may use.
        memory_mb: How much memory a trial may use, in MiB.
        network: False for none. A name, such as "host", chooses one of the engine's networks. To reach a model on
            your machine, give "host" on Linux, or use `host.docker.internal` in the URL with Docker Desktop.
        engine: "docker", "podman" or the path of one. By default, the first of the two that works.

    Raises:
        ConfigError: An argument is wrong.
    """

    image: str | None = None
    dockerfile: Path | None = field(default=None, kw_only=True, converter=_as_dockerfile)
    cpus: float | None = field(default=None, kw_only=True)
    memory_mb: int | None = field(default=None, kw_only=True)
    network: bool | str = field(default=True, kw_only=True)
    engine: str | None = field(default=None, kw_only=True, metadata={"identity": False})
    _adjustments: Adjustments = field(default=Adjustments(), init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        raise_problems(f"Container: {problem}" for problem in self._problems())

    def _problems(self) -> Iterator[str]:
        if (self.image is None) == (self.dockerfile is None):
            yield 'give either an image, as in Container("python:3.12-slim"), or dockerfile=.'
        if self.image is not None and not _is_name(self.image):
            yield f'image must be a name like "python:3.12", not {self.image!r:.60}. For a path, use dockerfile=.'
        if self.cpus is not None and not (type(self.cpus) in (int, float) and 0.01 <= self.cpus < math.inf):
            yield f"cpus must be a number, 0.01 or more, not {self.cpus!r:.60}."
        if self.memory_mb is not None and not (type(self.memory_mb) is int and self.memory_mb >= _LEAST_MEMORY_MB):
            yield f"memory_mb must be a whole number, {_LEAST_MEMORY_MB} or more, not {self.memory_mb!r:.60}."
        if not isinstance(self.network, bool) and not _is_name(self.network):
            yield f'network must be True, False or a name such as "host", not {self.network!r:.60}.'
        if self.engine is not None and not (isinstance(self.engine, str) and self.engine):
            yield f'engine must be "docker", "podman" or the path of one as a str, not {self.engine!r:.60}.'


def _is_name(value: object) -> bool:
    return isinstance(value, str) and _NAME.fullmatch(value) is not None


def adjusted(container: Container, adjustments: Adjustments) -> Container:
    """The container with a Harbor task's adjustments. Its hash stays the same, and `evolve` undoes them."""
    changed = evolve(container)
    object.__setattr__(changed, "_adjustments", adjustments)
    return changed


def adjustments_of(container: Container) -> Adjustments:
    return container._adjustments


def network_of(container: Container) -> str | None:
    """The name of its network, or None for the engine's default."""
    if isinstance(container.network, str):
        return container.network
    return None if container.network else "none"
