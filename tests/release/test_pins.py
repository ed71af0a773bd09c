"""The pins are what the releases gave. If a test of a pin fails, change the library and not the pin."""

import json
import os
import sys

import pytest

from tests.release import pin, suites
from tests.release.pin import RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)


def test_every_pin_is_listed():
    assert sorted(path.name for path in pin.STORED.iterdir()) == sorted(release.version for release in RELEASES)


@each_release
def test_a_pin_is_whole_and_unchanged(release):
    assert pin.checksum(release.folder) == release.checksum


@each_release
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="attrs no longer records the types of cached properties")
def test_a_pin_agrees_with_the_source_of_its_commit(release, tmp_path):
    if not pin.has_commit(release.commit):
        reason = f"git does not have the commit {release.commit}. Fetch the whole history."
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)

    output = pin.ask_commit(release.commit, tmp_path, "api", *release.read("hashes.json"))

    for name in ("api.json", "hashes.json"):
        assert json.loads((output / name).read_bytes()) == release.read(name)


@each_release
def test_a_pin_is_never_replaced(release):
    if not pin.has_commit(release.commit):
        pytest.skip("git does not have the commit.")

    with pytest.raises(SystemExit, match="already pinned"):
        pin.main(release.commit)


@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(release, name, id=f"{release.version}-{name}")
        for release in RELEASES
        for name in release.read("hashes.json")
    ],
)
def test_a_suite_has_the_hashes_that_the_release_gave_it(release, name):
    assert suites.hashes(name) == release.read("hashes.json")[name]
