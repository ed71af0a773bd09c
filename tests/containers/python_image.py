"""An image with this machine's Python, pip and skilleval's dependencies, so that a build needs no network."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

_WHERE = "import json, pip, site; print(json.dumps([site.getsitepackages()[0], pip.__path__[0]]))"
_PODMAN = """#!/bin/sh
case $1 in build|run|create) command=$1; shift; set -- "$command" {volumes} "$@"; esac
exec {podman} "$@"
"""


@pytest.fixture
def python_image(podman, tmp_path_factory, monkeypatch):
    """The image's name. Its thousands of Python files are mounted, because each layer of a build would scan them."""
    folder, python = tmp_path_factory.mktemp("python"), Path(sys._base_executable).resolve()
    stdlib, installed = Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_path("purelib"))
    site, pip = json.loads(subprocess.run([python, "-I", "-c", _WHERE], capture_output=True, check=True).stdout)

    # Only the declared dependencies can be imported.
    packages = dependencies(Requirement("skilleval[documents]")).values()
    tops = {file.parts[0] for package in packages for file in package.files} - {"..", "__pycache__"}
    (folder / "site").mkdir()
    for name, target in {"pip": "/mnt/pip", **{top: f"/mnt/installed/{top}" for top in tops}}.items():
        (folder / "site" / name).symlink_to(target)
    mounts = {stdlib: stdlib, folder / "site": site, installed: "/mnt/installed", pip: "/mnt/pip"}
    volumes = shlex.join(f"--volume={source}:{target}:ro" for source, target in mounts.items())
    (folder / "podman").write_text(_PODMAN.format(volumes=volumes, podman=podman.folder / "bin/podman"))
    (folder / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    extensions = [file for top in tops for file in (installed / top).glob("*.so")]
    argv = ["ldd", python, *stdlib.glob("lib-dynload/*.so"), *extensions]
    linked = re.findall(r"(/\S+) \(0x", subprocess.run(argv, capture_output=True, text=True, check=False).stdout)
    files = {path: Path(path) for path in (str(python), *linked) if not path.startswith(str(installed))}
    files["/usr/local/bin/python3"] = f'#!/bin/sh\nexec {python} "$@"\n'
    return podman.add_image("localhost/skilleval-test-python", files)


def dependencies(requirement):
    """Every installed package that a requirement needs, by name."""
    found = {}
    for needed in map(Requirement, metadata.requires(requirement.name) or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)):
            found |= {needed.name: metadata.distribution(needed.name)} | dependencies(needed)
    return found
