"""Everything about each trial, as HTML that the page holds unparsed until a reader opens it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import evolve
from markupsafe import Markup

from skilleval._collect.inputs import Inputs, is_private
from skilleval._collect.outputs import inputs_of
from skilleval._core.attempt import Attempt
from skilleval._core.errors import SkillEvalError
from skilleval._core.events import Transcript
from skilleval._core.score import TRIGGER
from skilleval._documents import Damaged, Unreadable, is_document, is_html, unpacked
from skilleval._io.files import read_regular
from skilleval._io.truncation import fair_share
from skilleval._record.redaction import Redactor
from skilleval._record.trial import Trial, attempt_of, key_of, location_of
from skilleval._report import exhibits
from skilleval._report.embedded import LARGEST_DOWNLOAD, Embedded
from skilleval._report.exhibits import Exhibit
from skilleval._report.limits import Limits
from skilleval._report.markup import macros
from skilleval._report.office_files import OfficeFiles
from skilleval._report.prose import ALL_MARKS, Allowance
from skilleval._report.timeline import all_moments, shortened
from skilleval._report.wording import size

_LEAST, _MOST = 2_500, 600_000
_WEIGHT_OF_A_FAULT = 4
_LONGEST_TEXT, _LONGEST_EVENT, _SHORTEST = 100_000, 6_000, 160
_ROOM_PER_EVENT, _ROOM_PER_FILE = 600, 1_000
_MOST_EVENTS, _MOST_FILES = 400, 60
_ROOM_FOR_SOURCES = 40_000
_SIGNATURE_BYTES = 8
_LARGEST_DIFFED = 1_000_000
_DOCUMENTS = (".md", ".html", ".txt", ".docx", ".xlsx", ".pptx", ".pdf")
_WITHHELD = Exhibit("none", remark="Withheld: the file holds a secret.")


class File(NamedTuple):
    """One of a trial's files, as the report lists it."""

    name: str
    group: str
    location: Path
    size: int
    edited: bool = False
    holds_secret: bool = False
    replaced_by: Path | None = None
    """For the original of an edited input, where the edited file is."""


class Details:
    """Renders the details of trials, within the page's limits on text, pictures and downloads."""

    def __init__(self, limits: Limits) -> None:
        self._room = limits.text
        self.images = Embedded(limits.images)
        self.downloads = Embedded(limits.downloads)
        self._office_files = OfficeFiles(self.images)
        # Not every stored file was searched for secrets, and older records did not look inside documents.
        self._redactor = Redactor.of(os.environ.items())

    def of(self, trials: Sequence[Trial]) -> Iterator[tuple[int, Markup]]:
        """By position. Trials that did not pass come first and get more room; what one leaves goes to the rest."""
        weights = [1 if trial.status == "passed" else _WEIGHT_OF_A_FAULT for trial in trials]
        room, marks, weight = self._room, ALL_MARKS, sum(weights)
        for position in sorted(range(len(trials)), key=lambda n: -weights[n]):
            allowance = Allowance(max(0, marks) * weights[position] // weight)
            marks -= allowance.marks
            html = self._trial(trials[position], min(_MOST, max(_LEAST, room * weights[position] // weight)), allowance)
            marks += allowance.marks
            room, weight = room - len(html), weight - weights[position]
            yield position, html

    def _trial(self, trial: Trial, room: int, allowance: Allowance) -> Markup:
        attempt, transcript, files, fault, case_prompt = Attempt(), Transcript(), [], "", ""
        try:
            location = location_of(trial)
            case_prompt = location.case.prompt
            attempt = attempt_of(trial)
            fault = "" if attempt.case_id else "Only the scores of this trial are kept."
            files = list(_files(location.folder, key_of(trial), attempt))
            transcript = trial.transcript
            if any(file.edited for file in files):
                files = list(_with_originals(files, inputs_of(trial.outputs)))
        except (SkillEvalError, OSError, ValueError, LookupError, TypeError) as error:
            fault = f"Part of this trial's record cannot be read: {error}"
        timeline = shortened(all_moments(transcript, attempt), min(_MOST_EVENTS, max(6, room // _ROOM_PER_EVENT)))
        listed = files[: min(_MOST_FILES, max(3, room // _ROOM_PER_FILE))]
        checks = [check for score in trial.scores.values() for check in score.checks]
        verdicts = [score.error or score.reason for score in trial.scores.values()]
        first = [attempt.prompt, attempt.reply, *verdicts, *(check.evidence + check.reason for check in checks)]
        longest = _longest_shown(map(len, first), room * 2 // 3)
        events = (min(len(text or ""), _LONGEST_EVENT) for entry in timeline for text in (entry.text, entry.result))
        rest = _longest_shown([*events, *map(_text_size, listed)], room - sum(min(len(t), longest) for t in first))

        def lean(exhibit: Exhibit) -> Exhibit:
            return exhibit if room >= _ROOM_FOR_SOURCES else evolve(exhibit, source="")

        return Markup(
            macros("trial.html").trial(
                trial,
                # The trigger comes last, so that the other judges stand level with a baseline's.
                scores=sorted(trial.scores.items(), key=lambda pair: pair[0] == TRIGGER),
                prompt=attempt.prompt or case_prompt,
                reply=lean(exhibits.of_text(attempt.reply, longest, allowance)) if attempt.reply.strip() else None,
                files=[(file, lean(self._file(file, trial, rest, allowance))) for file in listed],
                unlisted=len(files) - len(listed),
                deleted=attempt.workspace.deleted if attempt.workspace else (),
                timeline=timeline,
                fault=fault,
                longest=longest,
                longest_event=min(rest, _LONGEST_EVENT),
            )
        )

    def _file(self, file: File, trial: Trial, longest: int, allowance: Allowance) -> Exhibit:
        try:
            shown = self._exhibit(file, exhibits.hint_for(file.name, location_of(trial).declared), longest, allowance)
        except OSError as error:
            return Exhibit("none", remark=f"Cannot be read: {error.strerror or 'it is not a regular file'}.")
        if shown.download is None and any(word in shown.remark for word in ("Cut", "Not shown", "No download")):
            place = Path(os.path.relpath(file.location, location_of(trial).folder.parent)).as_posix()
            return evolve(shown, remark=f"{shown.remark.strip()} The file is {place}.")
        return shown

    def _exhibit(self, file: File, hint: str | None, longest: int, allowance: Allowance) -> Exhibit:
        if file.holds_secret:
            return _WITHHELD
        if is_document(read_regular(file.location, _SIGNATURE_BYTES), file.name):
            return self._document(file, longest)
        is_page = is_html(file.name)
        is_searched = is_page or file.group != "Outputs" or file.replaced_by is not None
        content = read_regular(file.location, LARGEST_DOWNLOAD) if is_searched else b""
        if self._redactor.found_in(content):
            return _WITHHELD
        if file.replaced_by and not is_page and max(file.size, _size(file.replaced_by)) <= _LARGEST_DIFFED:
            edited = read_regular(file.replaced_by, _LARGEST_DIFFED)
            if not self._redactor.found_in(edited) and (change := exhibits.of_change(content, edited, longest)):
                return change
        shown = exhibits.of_file(file.location, file.name, file.size, longest, hint, self.images, allowance)
        return self._with_download(shown, file, content) if shown.kind == "html" else shown

    def _document(self, file: File, longest: int) -> Exhibit:
        if file.size > LARGEST_DOWNLOAD:
            return Exhibit("none", remark=f"Not shown: the document is larger than {size(LARGEST_DOWNLOAD)}.")
        content = read_regular(file.location, LARGEST_DOWNLOAD)
        try:
            if any(map(self._redactor.found_in, unpacked(content, file.name))):
                return _WITHHELD
        except (Damaged, Unreadable) as error:
            return self._not_shown(error, " No download: it cannot be searched for secrets.")
        try:
            shown = self._office_files.show(content, file.name, longest)
        except (Damaged, Unreadable) as error:
            shown = self._not_shown(error)
        return self._with_download(shown, file, content)

    def _not_shown(self, error: Exception, more: str = "") -> Exhibit:
        return Exhibit("none", remark=f"Not shown: {self._redactor.text(str(error)).rstrip('.')}.{more}")

    def _with_download(self, shown: Exhibit, file: File, content: bytes) -> Exhibit:
        if file.size > LARGEST_DOWNLOAD:
            return evolve(shown, remark=f"{shown.remark} No download: it is larger than {size(LARGEST_DOWNLOAD)}.")
        number = self.downloads.add(content)
        if number is None:
            most = size(self.downloads.most_bytes)
            return evolve(shown, remark=f"{shown.remark} No download: the report holds at most {most}.")
        return evolve(shown, download=number)


def _text_size(file: File) -> int:
    """A document is compressed, so its size says little about its text."""
    return _LONGEST_TEXT if is_document(b"", file.name) else file.size


def _files(folder: Path, key: str, attempt: Attempt) -> Iterator[File]:
    for file in sorted(attempt.files, key=lambda file: not file.path.lower().endswith(_DOCUMENTS)):
        location = folder.joinpath("cases", key, file.places[0])
        yield File(file.path, "Outputs", location, _size(location), file.edited, file.holds_secret)
    order = {step.id: position for position, step in enumerate(attempt.steps)}
    for group in ("Steps", "Attachments"):
        top = folder.joinpath(group.lower(), key)
        names = (Path(parent, name).relative_to(top) for parent, _, names in os.walk(top) for name in names)
        # By length, so that items/10.json follows items/9.json.
        for path in sorted(names, key=lambda path: (order.get(path.parts[0], 0), path.parent, len(path.name), path)):
            name = path.as_posix()
            is_noted = any(f"{name} holds the secret " in note for note in attempt.notes)
            yield File(name, group, top / path, _size(top / path), holds_secret=is_noted)


def _with_originals(files: Iterable[File], inputs: Inputs | None) -> Iterator[File]:
    """Each edited file is followed by the input that it was."""
    originals = inputs.all() if inputs else {}
    for file in files:
        yield file
        if file.edited and file.name in originals:
            original = originals[file.name]
            holds_secret = file.holds_secret or is_private(original)
            yield File(file.name, file.group, original, _size(original), False, holds_secret, file.location)


def _size(location: Path) -> int:
    try:
        return location.lstat().st_size
    except OSError:
        return 0


def _longest_shown(lengths: Iterable[int], room: int) -> int:
    """The longest that any text may be, if all are to fit in `room` and the short ones stay whole."""
    share = fair_share(lengths, room)
    return _LONGEST_TEXT if share is None else min(_LONGEST_TEXT, max(_SHORTEST, share))
