"""Diffing and restoring what a version tested: one skill, or the set of skills of a routing suite."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from skilleval._compare.versions import skills, stored
from skilleval._compare.versions.measurements import SETS_OF_SKILLS
from skilleval._compare.versions.reader import Reader
from skilleval._compare.versions.writing import VERSIONS
from skilleval._core.errors import SkillEvalError, warn
from skilleval._core.wording import format_list
from skilleval._io.files import source_files
from skilleval._record.run_record import record_of


def diff(reader: Reader, old: str, new: str) -> str:
    own = skills.unified_diff(old, reader.skill(old), new, reader.skill(new))
    return own + "".join(_installed_diff(reader, old, new))


def restore(reader: Reader, version: str, folder: Path, *, overwrite: bool) -> None:
    wanted, part = reader.skill(version), stored.SKILL
    if not wanted:
        wanted, part = reader.installed(version), stored.INSTALLED
    if not wanted:
        raise SkillEvalError(f"{version} ran without a skill, so there is none to restore.")
    kept = (dict(source_files(copy)) for copy in reader.path.glob(f"{VERSIONS}/*/{part}"))
    skills.restore(version, wanted, kept, folder, overwrite=overwrite)
    missing = sorted(_hashes(reader, version).keys() - wanted.keys())
    if part == stored.INSTALLED and missing:
        warn(f"The history has no copy of these files, which may hold a secret: {format_list(missing)}.")


def _installed_diff(reader: Reader, old: str, new: str) -> Iterator[str]:
    hashes = {version: _hashes(reader, version) for version in (old, new)}
    settings = {version: _sets_of_skills(reader, version) for version in (old, new)}
    if uncopied := [version for version in hashes if settings[version] and not hashes[version]]:
        if settings[old] != settings[new]:
            yield f"The other skills or plugins differ. The history has no copy of those of {format_list(uncopied)}.\n"
        return
    files = {version: reader.installed(version) for version in (old, new)}
    withheld = {path for version in hashes for path in hashes[version] if path not in files[version]}
    before, after = ({path: file for path, file in files[side].items() if path not in withheld} for side in (old, new))
    yield skills.unified_diff(old, before, new, after)
    for path in sorted(withheld):
        if hashes[old].get(path) != hashes[new].get(path):
            yield f"Files {old}/{path} and {new}/{path} differ. The history has no copy, as one may hold a secret.\n"


def _hashes(reader: Reader, version: str) -> dict[str, str]:
    info = reader.info(version)
    return dict(info.installed or {}) if info else {}


def _sets_of_skills(reader: Reader, version: str) -> dict[str, str]:
    """The hashes of the other skills and plugins that a version ran with. 0.1.0 kept these too."""
    run = reader.scores(version)
    return {name: digest for name, digest in record_of(run).settings.items() if name in SETS_OF_SKILLS} if run else {}
