"""Real Podman for the tests, with a store of its own and images that are made from this machine's files."""

import io
import os
import shlex
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

BUSYBOX = "localhost/skilleval-test-busybox"

# runc also works with version 1 of cgroups. The default limits are above what some machines allow. The "host" network
# is the tests' own namespace, which has only loopback.
_SETTINGS = """
[containers]
default_ulimits = ["nofile=20000:20000", "nproc=4096:4096"]
netns = "host"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""
_PODMAN = """#!/bin/sh
echo "$*" >> {folder}/commands
case $1 in build|run) command=$1; shift; set -- "$command" --pull=never "$@"; esac
case $1 in build) shift; set -- build --network=host "$@"; esac
export CONTAINERS_CONF={folder}/containers.conf
exec {program} --root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp "$@"
"""
# Docker is tried first, and the tests must not use the developer's.
_DOCKER = "#!/bin/sh\necho 'Cannot connect to the Docker daemon.' >&2\nexit 1\n"


class Podman:
    """Calling it runs a Podman command, and gives what that printed."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, stdin=None):
        done = subprocess.run([self.folder / "bin/podman", *arguments], input=stdin, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def commands(self):
        """The arguments of every command so far."""
        return (self.folder / "commands").read_text()

    def add_image(self, name, files=None, changes=()):
        """Makes an image of BusyBox, and of `files`: a path in the image -> a file of this machine, or a script."""
        busybox = shutil.which("busybox")
        applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
        with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w", dereference=True) as archive:
            for folder, mode in {"bin": 0o755, "tmp": 0o1777, "root": 0o700, "etc": 0o755}.items():
                archive.addfile(_entry(folder, type=tarfile.DIRTYPE, mode=mode))
            for applet in set(applets) - {"busybox"}:
                archive.addfile(_entry(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox"))
            base = {"/bin/busybox": Path(busybox), "/etc/passwd": "root:x:0:0::/root:/bin/sh\n"}
            for path, source in {**base, **(files or {})}.items():
                if isinstance(source, str):
                    entry = _entry(path.lstrip("/"), size=len(source.encode()), mode=0o755)
                    archive.addfile(entry, io.BytesIO(source.encode()))
                else:
                    archive.add(source, path.lstrip("/"))
        changes = ["ENV PATH=/usr/local/bin:/usr/bin:/bin", *changes]
        self("import", "--quiet", *(f"--change={change}" for change in changes), "-", name, stdin=stream.getvalue())
        return name


def _entry(name, **fields):
    entry = tarfile.TarInfo(name)
    for key, value in fields.items():
        setattr(entry, key, value)
    return entry


@contextmanager
def private_podman():
    """Puts a Podman with an empty store first on PATH, and adds the BusyBox image."""
    # A short path, as Podman keeps sockets there.
    with tempfile.TemporaryDirectory(prefix="podman-") as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        (folder / "bin").mkdir()
        (folder / "containers.conf").write_text(_SETTINGS)
        script = _PODMAN.format(folder=shlex.quote(name), program=shlex.quote(shutil.which("podman")))
        for program, text in {"podman": script, "docker": _DOCKER}.items():
            (folder / "bin" / program).write_text(text)
            (folder / "bin" / program).chmod(0o755)
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        engine = Podman(folder)
        try:
            engine.add_image(BUSYBOX)
            yield engine
        finally:
            for container in engine("ps", "--all", "--quiet").split():
                engine("rm", "--force", "--time=0", container)
            subprocess.run(["umount", folder / "root/overlay"], capture_output=True, check=False)


@pytest.fixture(scope="session")
def podman():
    missing = [program for program in ("podman", "runc", "busybox") if not shutil.which(program)]
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        missing.append("a network namespace with only loopback")
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"These tests need {', '.join(missing)}.")
    with private_podman() as engine:
        yield engine
