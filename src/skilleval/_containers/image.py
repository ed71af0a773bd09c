"""An image that is ready to start."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen

from skilleval._containers.container import Container
from skilleval._containers.engine import Engine


@frozen(kw_only=True)
class Image:
    """An image in the engine's store, with all that it takes to start a trial's container from it."""

    engine: Engine
    container: Container
    """Its limits apply."""
    name: str
    id: str
    """Containers start from this, as the name may come to mean another image during a run."""
    base_id: str | None = None
    """The id of the user's own image, if this one adds an agent program to it."""
    built_on: tuple[str, ...] = ()
    """The ids of the images that its Dockerfile names, as far as the engine has them."""
    user: str
    """Who the agent runs as. Empty for root."""
    own_user: str = ""
    """The user that the image itself names, which differs where a Harbor task names another."""
    workdir: str
    """Where the workspace is, inside the container."""
    homes: Mapping[str, str] = field(factory=dict)
    """A user's name or id -> their home folder. "*" stands for all, if the image sets HOME."""
    has_files: bool = False
    """Whether the image has anything at `workdir`."""
    mounts: Mapping[str, Path] = field(factory=dict)
    """A path inside -> the file or folder of this machine that is shown there, read-only."""
    programs: Mapping[str, tuple[str, ...]] = field(factory=dict)
    """The name of an agent program -> the command line that starts it inside."""

    def home_of(self, user: str) -> str:
        return self.homes.get("*") or self.homes.get(user.partition(":")[0] or "0", "/")
