"""Small Harbor tasks for the tests."""

from pathlib import Path

from tests.containers.engine import BUSYBOX
from tests.support import make_skill, write

DOCKERFILE = f"FROM {BUSYBOX}\n"
TEST = "#!/bin/sh\ncat /answer > /logs/verifier/reward.txt\n"


def make_task(folder, *, toml="", dockerfile=DOCKERFILE, test=TEST, instruction="Brew tea.", solution=None, skills=()):
    folder = Path(folder)
    write(folder / "task.toml", toml)
    write(folder / "instruction.md", instruction)
    write(folder / "environment/Dockerfile", dockerfile)
    write(folder / "tests/test.sh", test)
    if solution:
        write(folder / "solution/solve.sh", solution)
    for name in skills:
        make_skill(folder / "environment/skills" / name)
    return folder
