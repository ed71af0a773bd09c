"""Pins a release: python -m tests.release.pin <commit>

It writes stored/<version>/ from the source of that commit, never from the working tree, and replaces nothing.
Add the line that it prints to RELEASES.
"""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import skilleval
from tests.release import api, project, suites

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).with_name("stored")


class Release(NamedTuple):
    version: str
    commit: str
    checksum: str
    """Of everything in its folder. A pin is never changed: when a test of it fails, change the library."""

    @property
    def folder(self):
        return STORED / self.version

    def read(self, name):
        return json.loads((self.folder / name).read_bytes())


RELEASES = [
    Release("0.1.0", "99c4dbf0525ff4ebcd05e1b25ca5f9661323085c", "e7026e4c7acb3bc61a679c5f6669379b"),
]


def checksum(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    listing = [(name, hashlib.sha256(files[name].read_bytes()).hexdigest()) for name in sorted(files)]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:32]


def git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], check=True, capture_output=True).stdout


def has_commit(commit):
    try:
        git("cat-file", "-e", f"{commit}^{{commit}}")
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


def ask_commit(commit, scratch, *parts):
    """Has the library of that commit write parts of a pin, and gives the folder that holds them.

    A part is "api", "project" or the name of a suite.
    """
    source, output = scratch / "source", scratch / "output"
    zipfile.ZipFile(io.BytesIO(git("archive", "--format=zip", commit, "src"))).extractall(source)
    output.mkdir()
    script = "import sys; from tests.release.pin import write_parts; write_parts(*sys.argv[1:])"
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(source / "src"), str(ROOT)])}
    subprocess.run([sys.executable, "-c", script, source, *parts], cwd=output, env=env, check=True)
    return output


def write_parts(source, *parts):
    assert Path(skilleval.__file__).is_relative_to(source), "This is not the library of the commit."
    if "api" in parts:
        lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in api.describe().items()]
        Path("api.json").write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())
    hashes = {}
    for name in filter(parts.__contains__, suites.SUITES):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            hashes[name] = suites.hashes(name)
    Path("hashes.json").write_bytes(json.dumps(hashes, indent=2).encode() + b"\n")
    if "project" in parts:
        Path("project").mkdir()
        with chdir("project"):
            project.write_records()


def main(revision):
    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    declared = git("show", f"{commit}:pyproject.toml", f"{commit}:src/skilleval/__init__.py").decode()
    version = re.search(r'^(?:version|__version__) = "(.+)"$', declared, re.MULTILINE)[1]
    if (STORED / version).exists():
        sys.exit(f"{version} is already pinned, and a pin is never replaced.")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(ask_commit(commit, Path(scratch), "api", "project", *suites.SUITES), STORED / version)
    print(f'    Release("{version}", "{commit}", "{checksum(STORED / version)}"),')


if __name__ == "__main__":
    main(*sys.argv[1:])
