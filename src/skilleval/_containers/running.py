"""A container's life: start it, run commands, copy files, stop it.

Its first process is a root shell that reads our commands from stdin. That makes small jobs, such as killing processes,
almost free. It also ties the container to this process: when our end of the pipe closes, for whatever reason, the
shell ends and the engine removes the container.
"""

from __future__ import annotations

import errno
import os
import posixpath
import re
import subprocess
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from shlex import quote

import anyio
from anyio.abc import Process

from skilleval._containers.container import network_of
from skilleval._containers.engine import LOG_SHOWN, ContainerError, client_env, neutral_folder
from skilleval._containers.image import Image
from skilleval._core.logs import Log, end_of
from skilleval._io.files import read_regular
from skilleval._io.process.run import OnLine, run_process
from skilleval._io.sync import in_thread
from skilleval._io.text import encode

PRIVATE_FOLDER = "/dev/.skilleval"
"""For our own small files. In both engines /dev is in memory, and is there whatever the image holds."""

_BESIDE_WORKDIR = "/.skilleval-workspace"
_SECONDS_FOR_SHELL = 600
_SECONDS_TO_STOP = 60
_MOST_REPLY_BYTES = 2**20
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_KILL_SIGNALS = range(129, 160)
_KILL_ALL = "kill -9 -1 2>/dev/null"
# Version 2 of cgroups, and then version 1.
_READ_MEMORY_KILLS = "cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null"
# $0 is a file with the variables. It is emptied at once, and at the end it says how the command went.
_LAUNCHER = """. "$0"; : > "$0"
case $1 in */*) [ -f "$1" ] && [ -x "$1" ];; *) command -v "$1" > /dev/null;; esac || { echo missing > "$0"; exit 127; }
(exec "$@"); code=$?; echo ended > "$0"; exit $code"""


class RunningContainer:
    """One live container. A fault of the engine, or the container's death, raises ContainerError."""

    def __init__(self, image: Image, name: str, process: Process, shared: str, folder: Path) -> None:
        self.image, self.name = image, name
        self.memory_kills = 0
        """How many of its processes have been killed for want of memory."""
        self.was_killed = False
        """Whether the last command ended by a signal."""
        self._process, self._lock = process, anyio.Lock()
        self.shared, self._folder = shared, folder
        """A folder that both sides see: its path inside, and outside."""
        self._owner = ""
        self._commands = 0

    @property
    def memory_message(self) -> str:
        """What to tell the user if there are `memory_kills`."""
        limit = self.image.container.memory_mb
        cause = f"The container's limit is memory_mb={limit}." if limit else "The engine's machine had no more."
        return f"A process was killed for memory. {cause}"

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdout: Log,
        stderr: Log,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: str | None = None,
        stdin: bytes = b"",
        keep_stdin_open: bool = False,
        on_line: OnLine | None = None,
    ) -> int:
        """Runs a program as `run_process` does, and gives its exit code. Nothing that it starts outlives it.

        `env` adds to the image's variables. It goes in through a pipe, so no command line and no `inspect` shows it.

        Raises:
            FileNotFoundError: The container has no such program.
        """
        file = f"{PRIVATE_FOLDER}/{os.urandom(8).hex()}"
        # The container itself was started as root, whoever the image's user is.
        user = (self.image.user if user is None else user) or "0"
        env = {"HOME": self.image.home_of(user), **self._git_env(), **(env or {})}
        is_root = _is_root(user)
        script = f"umask 0; printf %s {quote(_exports(env))} > {file}"
        if not is_root:
            # The files are lent to that user, and stay open to us. The folder above them keeps everyone else out.
            script = f"chown -hR {quote(user)} {quote(self.shared)}; chmod -R a+rwX {quote(self.shared)}; {script}"
        await self.shell(script)
        options = [f"--workdir={cwd or self.image.workdir}", f"--user={user}"]
        self._commands += 1
        try:
            code = await run_process(
                self._exec(options, _LAUNCHER, file, *argv),
                cwd=neutral_folder(),
                env=client_env(),
                stdin=stdin,
                keep_stdin_open=keep_stdin_open,
                stdout=stdout,
                stderr=stderr,
                on_line=on_line,
            )
        finally:
            self._commands -= 1
            # If the container has died, the next line says so, and a cancel is not replaced by that error.
            with anyio.move_on_after(_SECONDS_TO_STOP, shield=True), suppress(ContainerError):
                await self._tidy_up(was_root=is_root)
        outcome = await self.shell(f'read -r outcome < {file}; case $outcome in ended|missing) echo "$outcome"; esac')
        self.was_killed = code in _KILL_SIGNALS
        if outcome == "missing":
            raise FileNotFoundError(errno.ENOENT, "The container has no such program, or it is not executable", argv[0])
        if outcome != "ended" and not self.was_killed:
            raise ContainerError(f"The container engine failed, with exit code {code}: {stderr.ending()}")
        return code

    async def run_helper(self, script: str, on_line: OnLine) -> None:
        """Runs a shell script of ours beside a command. It is killed when that command ends."""
        stderr = Log()
        code = await run_process(
            self._exec(["--user=0", "--workdir=/"], script),
            cwd=neutral_folder(),
            env=client_env(),
            keep_stdin_open=True,
            stdout=Log(),
            stderr=stderr,
            on_line=on_line,
        )
        if code and code not in _KILL_SIGNALS and self._commands:
            raise ContainerError(f"The container engine failed, with exit code {code}: {stderr.ending()}")

    async def kill_processes(self) -> None:
        """Kills every process but our own shell."""
        await self.shell(f"{_KILL_ALL}; :")

    async def copy_in(self, source: Path, target: str) -> None:
        """Puts a file or folder of this machine at `target`, in place of whatever is there."""
        await self.shell(f"rm -rf {quote(target)} && mkdir -p {quote(posixpath.dirname(target))}")
        real = await in_thread(source.resolve)
        failure = f"{source} could not be copied into the container"
        await self.image.engine.call("cp", str(real), f"{self.name}:{target}", failure=failure)

    async def read_file(self, path: str, limit: int) -> bytes | None:
        """The first `limit` bytes of a file in the container, or None if there is no regular file at that path."""
        name = f".read-{os.urandom(8).hex()}"
        target = quote(f"{self.shared}/{name}")
        await self.shell(f"if [ -f {quote(path)} ]; then umask 22; head -c {limit} {quote(path)} > {target}; fi")
        return await in_thread(_take, self._folder / name)

    async def shell(self, script: str) -> str:
        """What a short script of ours prints, run as root. It raises if the script's exit code is not 0."""
        assert self._process.stdin is not None and self._process.stdout is not None
        mark, reply = os.urandom(8).hex(), b""
        line = f"echo {mark}; (eval {quote(script)}) < /dev/null 2>&1; echo {mark}=$?=\n"
        async with self._lock:
            with anyio.move_on_after(_SECONDS_FOR_SHELL), suppress(anyio.EndOfStream, anyio.ClosedResourceError):
                # If the engine has ended, what it printed says why.
                with suppress(anyio.BrokenResourceError, OSError):
                    await self._process.stdin.send(encode(line))
                while not (found := re.search(f"{mark}\n(.*){mark}=(\\d+)=\n".encode(), reply, re.DOTALL)):
                    reply = reply[-_MOST_REPLY_BYTES:] + await self._process.stdout.receive()
                output = found[1].decode(errors="replace").strip()
                if int(found[2]):
                    raise ContainerError(f"A command of skilleval's failed in the container: {end_of(output, 600)}")
                return output
        said = end_of(reply.decode(errors="replace").replace(mark, "").strip(), LOG_SHOWN)
        fault = "stopped, or does not answer" if self._owner else "could not start"
        raise ContainerError(f"The container of {self.image.name} {fault}. {said}".strip())

    async def _begin(self) -> None:
        # Our user, as the container sees it: root under a rootless engine, and otherwise our own id.
        self._owner = await self.shell(f"mkdir -m 777 {PRIVATE_FOLDER} && stat -c %u:%g {quote(self.shared)}")
        assert self._process.stdin is not None
        # Also if this process is killed, the user is left with files that they can remove.
        await self._process.stdin.send(encode(f"trap {quote(f'{_KILL_ALL}; {self._hand_back()}; exit 0')} EXIT\n"))

    def _git_env(self) -> dict[str, str]:
        """Git refuses a repository that belongs to another user, as the workspace may."""
        if self._owner == "0:0" and _is_root(self.image.user):
            return {}
        return {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}

    def _hand_back(self) -> str:
        return f"chown -hR {self._owner} {quote(self.shared)} 2>/dev/null"

    async def _tidy_up(self, *, was_root: bool) -> None:
        steps = [] if self._commands else [_KILL_ALL]
        if not (was_root and self._owner == "0:0"):
            steps.append(self._hand_back())
        counters = await self.shell("; ".join([*steps, _READ_MEMORY_KILLS, ":"]))
        if kills := re.search(r"^oom_kill (\d+)", counters, re.MULTILINE):
            self.memory_kills = int(kills[1])

    def _exec(self, options: Sequence[str], script: str, *arguments: str) -> list[str]:
        return [self.image.engine.path, "exec", "-i", *options, self.name, "/bin/sh", "-c", script, *arguments]

    async def _stop(self) -> None:
        assert self._process.stdin is not None
        with anyio.move_on_after(_SECONDS_TO_STOP):
            with suppress(anyio.BrokenResourceError, OSError):
                await self._process.stdin.aclose()
            await self._process.wait()
        if self._process.returncode != 0:
            with anyio.move_on_after(_SECONDS_TO_STOP), suppress(ContainerError, OSError):
                await self.image.engine.call("rm", "--force", "--volumes", self.name, failure="Already removed")
        with anyio.move_on_after(1):
            await self._process.aclose()


@asynccontextmanager
async def start_container(
    image: Image, workspace: Path, *, over_workdir: bool = True
) -> AsyncIterator[RunningContainer]:
    """A new container, which is gone when the block ends.

    The workspace is at the image's working folder. Its parent, where backends keep their files, is at the same path
    as on this machine. Without `over_workdir` the image's own files stay in sight, and the workspace is elsewhere.
    """
    name = f"skilleval-{os.urandom(8).hex()}"
    shared, folder = (str(workspace.parent), workspace.parent) if over_workdir else (_BESIDE_WORKDIR, workspace)
    volumes = [f"{folder}:{shared}", *(f"{source}:{target}:ro" for target, source in image.mounts.items())]
    if over_workdir:
        volumes.append(f"{workspace}:{image.workdir}")
    argv = [
        *(image.engine.path, "run", "-i", "--rm", f"--name={name}", "--user=0", "--workdir=/"),
        # SELinux would keep the container out of our folders. The log would hold a copy of what the shell prints.
        *("--security-opt=label=disable", "--log-driver=none"),
        *_limits(image),
        *(f"--volume={volume}" for volume in volumes),
        *("--entrypoint=/bin/sh", image.id, "-s"),
    ]
    # Podman would pass these on, and a proxy's URL can hold a password.
    env = {name: value for name, value in client_env().items() if not name.upper().endswith("_PROXY")}
    # A cancel in the middle of starting would lose the process.
    with anyio.CancelScope(shield=True):
        try:
            process = await anyio.open_process(argv, env=env, stderr=subprocess.STDOUT, start_new_session=True)
        except OSError as error:
            raise ContainerError(f"The container engine could not be started: {error}") from error
    container = RunningContainer(image, name, process, shared, folder)
    try:
        await container._begin()
        yield container
    finally:
        with anyio.CancelScope(shield=True):
            await container._stop()


async def add_image_files(image: Image, workspace: Path, *, without: Collection[str] = ()) -> None:
    """Copies what the image has in its working folder into the workspace, whose own files win.

    It is all done in a container, so that no link in the image can lead to a file of this machine.
    """
    if not image.has_files:
        return
    steps = [
        f"cd {quote(image.workdir)}",
        *(f"rm -rf {quote(f'./{path}')}" for path in without),
        f"cp -a {_BESIDE_WORKDIR}/. .",
        f"cp -af . {_BESIDE_WORKDIR}",
    ]
    async with start_container(image, workspace, over_workdir=False) as container:
        await container.shell("\n".join(["set -e", *steps]))


def _limits(image: Image) -> list[str]:
    container = image.container
    memory = container.memory_mb and f"{container.memory_mb}m"
    # With the same limit for memory and swap together, there is no swap.
    options = {"cpus": container.cpus, "memory": memory, "memory-swap": memory, "network": network_of(container)}
    return [f"--{name}={value}" for name, value in options.items() if value]


def _is_root(user: str) -> bool:
    return user.partition(":")[0] in ("", "0", "root")


def _exports(env: Mapping[str, str]) -> str:
    for name, value in env.items():
        if not _VARIABLE_NAME.fullmatch(name) or "\0" in value:
            raise ContainerError(f"The variable {name!r} cannot be set in a container. Use letters, digits and _.")
    return "".join(f"export {name}={quote(value)}\n" for name, value in env.items())


def _take(file: Path) -> bytes | None:
    try:
        return read_regular(file)
    except FileNotFoundError:
        return None
    finally:
        file.unlink(missing_ok=True)
