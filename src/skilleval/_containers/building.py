"""Finds, pulls or builds an image, and tries it."""

from __future__ import annotations

import json
import posixpath
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import anyio
from attrs import evolve

from skilleval._containers.build_context import BuildContext
from skilleval._containers.container import Container, adjustments_of
from skilleval._containers.engine import ContainerError, Engine, NotBuilt
from skilleval._containers.image import Image
from skilleval._containers.running import start_container
from skilleval._io.files import display_path, sha256
from skilleval._io.progress import announce, is_watched
from skilleval._io.scratch import scratch_workspace, temporary_folder
from skilleval._io.sync import in_thread

# Podman puts "localhost/" before a local name, and Docker does not. Written out, it is the same name in both.
_REPOSITORY = "localhost/skilleval"
_DEFAULT_WORKDIR = "/workspace"


async def prepare_image(engine: Engine, container: Container, withheld: Collection[Path]) -> Image:
    """The container's image, once it is known to start with its limits. A build sees none of the `withheld` paths."""
    adjustments = adjustments_of(container)
    bases: tuple[str, ...] = ()
    if container.dockerfile is None:
        name = str(container.image)
        details = await _details(engine, name) or await _pull(engine, name)
    else:
        context = BuildContext(container.dockerfile, withheld, adjustments.emptied, adjustments.added)
        subject = f"the image of {display_path(container.dockerfile)}"
        with anyio.move_on_after(adjustments.build_timeout) as limit:
            name, details, bases = await _build(engine, container, context, subject)
        if limit.cancelled_caught:
            raise ContainerError(f"The build of {subject} ran out of time after {adjustments.build_timeout:g} s.")
    config = details.get("Config") or {}
    workdir = posixpath.normpath(posixpath.join("/", adjustments.workdir or config.get("WorkingDir") or ""))
    image = Image(
        engine=engine,
        container=container,
        name=name,
        id=details["Id"].removeprefix("sha256:"),
        built_on=bases,
        user=adjustments.user or config.get("User") or "",
        own_user=config.get("User") or "",
        # Nothing can be mounted over the root.
        workdir=workdir if workdir.strip("/") else _DEFAULT_WORKDIR,
    )
    async with scratch_workspace() as workspace, start_container(image, workspace, over_workdir=False) as running:
        await in_thread((workspace / "seen").touch)
        if not await running.shell(f"ls {shlex.quote(running.shared)}"):
            raise ContainerError(
                f"The engine cannot see {workspace.parent.parent}, where the workspaces are. Use an engine on this "
                "machine, and share that folder with its virtual machine, or set TMPDIR to a folder that is shared."
            )
        listing = await running.shell(f"ls -A {shlex.quote(image.workdir)} 2>/dev/null | head -n 1")
        accounts = await running.shell("cat /etc/passwd 2>/dev/null; :")
    return evolve(image, has_files=bool(listing), homes=_homes(accounts, config.get("Env") or ()))


def _homes(accounts: str, variables: Sequence[str]) -> dict[str, str]:
    """`Image.homes`, from the text of /etc/passwd and the image's NAME=value pairs."""
    rows = (line.split(":") for line in accounts.splitlines())
    homes = {user: row[5] for row in rows if len(row) > 5 for user in (row[0], row[2])}
    homes["*"] = next((pair.removeprefix("HOME=") for pair in variables if pair.startswith("HOME=")), "")
    return {user: posixpath.normpath(home) for user, home in homes.items() if home}


async def add_layers(image: Image, dockerfile: str, subject: str) -> Image:
    """The image that a Dockerfile makes on top of this one. `subject` names it for the user."""
    async with temporary_folder() as folder:
        await in_thread((folder / "Dockerfile").write_text, dockerfile, "utf-8")
        name, details, _ = await _build(image.engine, image.container, BuildContext(folder / "Dockerfile"), subject)
    return evolve(image, name=name, id=details["Id"].removeprefix("sha256:"), base_id=image.base_id or image.id)


async def _build(
    engine: Engine, container: Container, context: BuildContext, subject: str
) -> tuple[str, dict[str, Any], tuple[str, ...]]:
    """The image's name, its details and the ids of its bases. It is built only if the engine lacks that name."""
    try:
        digest, base_names = await in_thread(context.digest), await in_thread(context.base_names)
        bases = await _ids(engine, base_names)
        name = _name_of(digest, bases)
        if details := await _details(engine, name):
            return name, details, bases
        if not engine.may_build:
            raise NotBuilt(name)
        if is_watched():
            announce(f"building {subject}.")
        network = ["--network=host"] if container.network == "host" else []
        async with temporary_folder() as folder:
            dockerfile = await in_thread(context.copy_to, folder)
            arguments = [*network, f"--tag={name}", f"--file={dockerfile}", str(folder)]
            await engine.build(*arguments, failure=f"The build of {subject} failed")
    except OSError as error:
        raise ContainerError(f"The build of {subject} cannot read {error.filename}: {error.strerror}.") from None
    details = await _details(engine, name)
    if details is None:
        raise ContainerError(f"The build of {subject} left no image. With Docker, run `docker buildx use default`.")
    if len(bases) < len(base_names):
        bases = await _ids(engine, base_names)
    # If the build pulled a base, the next run looks for the image under another name.
    new_name = _name_of(digest, bases)
    if new_name != name:
        await engine.call("tag", name, new_name, failure=f"The engine could not name {subject}")
        await engine.call("rmi", name, failure=f"The engine could not name {subject}")
    return new_name, details, bases


def _name_of(context_digest: str, bases: Sequence[str]) -> str:
    """A base that is updated under the same tag gives another name. So two arms are never built on different bases."""
    return f"{_REPOSITORY}:{sha256(' '.join([context_digest, *bases]).encode())[:32]}"


async def _ids(engine: Engine, names: Sequence[str]) -> tuple[str, ...]:
    """The ids of those images that the engine has."""
    found = [await _details(engine, name) for name in names]
    return tuple(details["Id"].removeprefix("sha256:") for details in found if details)


async def _pull(engine: Engine, name: str) -> dict[str, Any]:
    if not engine.may_build:
        raise NotBuilt(name)
    if is_watched():
        announce(f"pulling the image {name}.")
    # `run` pulls only if the user's policy allows it, which `pull` would not ask.
    arguments = ["run", "--rm", "--network=none", "--entrypoint=/bin/sh", name, "-c", ":"]
    await engine.call(*arguments, failure=f"The image {name} could not be pulled and started")
    if details := await _details(engine, name):
        return details
    raise ContainerError(f"The engine cannot describe the image {name}. Give its full name, with its registry.")


async def _details(engine: Engine, name: str) -> dict[str, Any] | None:
    try:
        printed = await engine.call("image", "inspect", name, failure="No such image")
    except ContainerError:
        return None
    details: dict[str, Any] = json.loads(printed)[0]
    return details
