import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval._runner.execute.ray import parcels
from tests.support import always, run


def test_a_missing_extra_gives_the_install_line_before_anything_is_spent(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    tasks = []

    with pytest.raises(se.UnavailableError, match=r'pip install "\.\[ray\]"'):
        run(tasks.append, [always], runner={"executor": "ray"})

    assert tasks == []
    assert not Path("eval/runs").exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [("address", 6379), ("address", ""), ("cpus", -1), ("cpus", 1.5), ("cpus", 1e-9), ("memory_mb", "1GB")],
)
def test_an_option_that_ray_cannot_take_is_refused(name, value):
    with pytest.raises(se.ConfigError, match=f"{name}: must be .*, not "):
        se.RayExecutor(**{name: value})


@pytest.mark.parametrize("executor", ["dask", se.RayExecutor])
def test_what_is_not_an_executor_is_refused(executor):
    with pytest.raises(se.ConfigError, match='Give "local", "ray" or RayExecutor'):
        se.Runner(se.Config(), executor=executor)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 999, 1000, 1001, 2000, 3500]), st.booleans()), max_size=6))
def test_files_arrive_whole_in_pieces_of_a_bounded_size(files):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parcels, "PIECE_BYTES", 1000)
        sources = {f"in/{number}": Path(folder, str(number)) for number in range(len(files))}
        for path, (size, is_executable) in zip(sources.values(), files, strict=True):
            path.write_bytes(bytes(each % 251 for each in range(size)))
            path.chmod(0o755 if is_executable else 0o644)

        for piece in parcels.pieces_of(sources):
            assert sum(len(chunk.content) for chunk in piece) < 2000
            parcels.unpack(piece, Path(folder))

        for name, source in sources.items():
            copy = Path(folder, name)
            assert (copy.read_bytes(), os.access(copy, os.X_OK)) == (source.read_bytes(), os.access(source, os.X_OK))
