import gc
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, Phase, settings

from skilleval._documents import libreoffice

settings.register_profile(
    "seeded",
    # Shrinking a failure can take minutes of real runs.
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Here, and not in a fixture, so that it also holds for the fixtures of a module.
os.environ[libreoffice.OFF_VARIABLE] = "1"

MEMORY_DISK = "/dev/shm"


def pytest_configure(config):
    """Keeps the quick tests' files in memory where there is room. On a disk, half of their time goes to syncs."""
    is_quick = config.option.markexpr.startswith("not slow")
    if is_quick and os.access(MEMORY_DISK, os.W_OK) and is_roomy(MEMORY_DISK):
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_DISK


def is_roomy(disk):
    """In a container, the memory disk is small, and may refuse to run programs."""
    return shutil.disk_usage(disk).free > 2**31 and not os.statvfs(disk).f_flag & os.ST_NOEXEC


def pytest_collection_finish():
    # Or else each full garbage collection walks through thousands of collected tests.
    gc.freeze()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Each test starts in its own folder, and cannot reach a real provider with the developer's keys."""
    monkeypatch.chdir(tmp_path)
    for name in (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_AUTH_TOKEN",
        "OPENROUTER_API_KEY",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "EVAL_JUDGE_MODEL",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def libreoffice_if_marked(request, monkeypatch):
    """Only a test with the `office` marker finds LibreOffice."""
    if request.node.get_closest_marker("office"):
        monkeypatch.delenv(libreoffice.OFF_VARIABLE)
        if libreoffice.find_program() is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("LibreOffice is not installed.")
