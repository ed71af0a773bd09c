"""Gets an agent program into an image: the image's own, this machine's mounted, or one added in a layer."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from attrs import evolve, frozen

from skilleval._containers.building import add_layers
from skilleval._containers.engine import ContainerError
from skilleval._containers.image import Image
from skilleval._containers.running import start_container
from skilleval._core.logs import Log
from skilleval._io.files import read_regular
from skilleval._io.scratch import scratch_workspace
from skilleval._io.sync import in_thread

VERSION = re.compile(r"\d+\.\d+[\w.+-]*")

_HOME = "/opt/skilleval"
_NODE_IMAGE = "node:22-bookworm-slim"
# The program is installed in a stage of its own, so the user's image needs no npm, and its own Node stays as it is.
_LAYER = """FROM {node_image} AS program
RUN npm install --global --prefix {folder} {package} && cp "$(command -v node)" {folder}/node
FROM {base}
COPY --from=program {folder} {folder}
"""
_SECONDS_TO_ANSWER = 120
_THIS_MACHINE = re.compile(r"https?://(localhost|127(\.\d+){3}|\[::1\])(?![\w.-])", re.IGNORECASE)


@frozen(kw_only=True)
class WantedProgram:
    """An agent program, and the ways to get it."""

    executable: str
    """As the user gave it."""
    command: str
    package: str
    """Its name for npm."""
    host_path: str | None
    """Where it is on this machine."""
    host_version: Callable[[], Awaitable[str | None]]
    """Asks that one for its version."""


async def install_program(image: Image, wanted: WantedProgram) -> tuple[Image, str]:
    """The image with the program among its `programs`, and that program's version.

    Raises:
        ContainerError: There is no way to run it there. The message says what was tried.
    """
    faults: list[str] = []
    folder = f"{_HOME}/{wanted.command}"
    if found := await _first_that_starts(image, wanted, [(wanted.executable,)], faults):
        return found
    if wanted.host_path and sys.platform == "linux":
        mounts, commands = await in_thread(_from_host, Path(wanted.host_path), folder)
        if found := await _first_that_starts(
            evolve(image, mounts={**image.mounts, **mounts}), wanted, commands, faults
        ):
            return found
    package = f"{wanted.package}@{await wanted.host_version() or 'latest'}"
    dockerfile = _LAYER.format(node_image=_NODE_IMAGE, folder=folder, package=package, base=image.name)
    try:
        layered = await add_layers(image, dockerfile, f"a layer with {package}")
        program = f"{folder}/bin/{wanted.command}"
        # Whether it is a script for Node depends on its version.
        if found := await _first_that_starts(layered, wanted, [(f"{folder}/node", program), (program,)], faults):
            return found
    except ContainerError as error:
        faults.append(str(error))
    fix = f"Install it in the image, with `npm install -g {wanted.package}`. This was tried:"
    raise ContainerError("\n".join([f"{wanted.command} does not start in the image {image.name}. {fix}", *faults]))


async def _first_that_starts(
    image: Image, wanted: WantedProgram, commands: Iterable[tuple[str, ...]], faults: list[str]
) -> tuple[Image, str] | None:
    async with scratch_workspace() as workspace, start_container(image, workspace) as container:
        for command in commands:
            stdout, stderr, code = Log(), Log(), None
            with anyio.move_on_after(_SECONDS_TO_ANSWER), suppress(FileNotFoundError):
                code = await container.run([*command, "--version"], stdout=stdout, stderr=stderr)
            if code == 0 and (version := VERSION.search(stdout.text())):
                return evolve(image, programs={**image.programs, wanted.executable: command}), version[0]
            if container.memory_kills:
                raise ContainerError(f"{wanted.command} was killed for memory as it started. Raise memory_mb.")
            faults.append(f"`{' '.join(command)} --version`: {stderr.ending(300) or 'not found, or no answer'}")
    return None


def _from_host(path: Path, folder: str) -> tuple[dict[str, Path], Sequence[tuple[str, ...]]]:
    """What to mount for this machine's program, and the command lines that may start it."""
    real = path.resolve()
    # An npm package finds its other parts through the node_modules folders above it.
    top = [real, *(parent for parent in real.parents if parent.name == "node_modules")][-1]
    program = f"{folder}/{real.relative_to(top.parent)}"
    mounts = {f"{folder}/{top.name}": top}
    node = shutil.which("node")
    if node is None or not re.match(rb"#!.*\bnode\b", read_regular(real, 200)):
        return mounts, [(program,)]
    return mounts | {f"{folder}/node": Path(node).resolve()}, [(f"{folder}/node", program), (program,)]


def check_network(name: str, image: Image, env: Mapping[str, str]) -> None:
    """Raises ContainerError if a program with these variables surely cannot reach its model from the container."""
    network = image.container.network
    if network in (False, "none"):
        raise ContainerError(
            f"{name} runs inside the container, so with no network it cannot reach its model. "
            "Allow the network, or use backends.Agent, which calls its model from outside."
        )
    local = [variable for variable in env if variable.endswith("BASE_URL") and _THIS_MACHINE.match(env[variable])]
    if local and network != "host":
        raise ContainerError(
            f'{local[0]} names localhost, which in a container is the container itself. On Linux, give network="host". '
            "With Docker Desktop, put host.docker.internal in the URL."
        )
