"""No reviewer's note is lost, and the page reads feedback as `run.review()` does."""

import json
import random
import warnings
from pathlib import Path

import pytest

import skilleval as se
from tests import support
from tests.report.browsing import PHONE, expect, framed, press

pytestmark = pytest.mark.browser

BLOCK_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
MISS_EVENTS = "addEventListener('storage', (event) => event.stopImmediatePropagation())"
FILL_STORAGE = """() => {
  for (let size = 1 << 22, n = 0; size; ) {
    try { localStorage.setItem(`filler${n++}`, "x".repeat(size)) } catch { size >>= 1 }
  }
}"""

LOAD_EACH = """async (files) => {
  const [input, card] = ["#feedback-file", ".feedback"].map((selector) => document.querySelector(selector));
  const accepted = [];
  for (const bytes of files) {
    const chosen = new DataTransfer();
    chosen.items.add(new File([Uint8Array.from(bytes)], "a.json"));
    input.files = chosen.files;
    await new Promise((done) => {
      const observer = new MutationObserver(() => done(observer.disconnect()));
      observer.observe(card, { childList: true, subtree: true });
      input.dispatchEvent(new Event("change"));
    });
    accepted.push(!card.textContent.includes("was not loaded"));
  }
  return accepted;
}"""


@pytest.fixture
def run():
    return support.run(support.agent_that(), [support.always], dataset=support.cases("cup", "pot"))


def close(page):
    page.click("#close")
    page.wait_for_function("() => !location.hash")


def open_case(page, case_id, square=-1):
    if page.locator("#viewer").is_visible():
        close(page)
    page.locator(f'.grid tr:has(b:text-is("{case_id}")) [data-trial]').nth(square).click()
    return page.locator(".active textarea")


def write_note(page, case_id, note):
    open_case(page, case_id).fill(note)


def save(page, path="feedback.json"):
    with page.expect_download() as download:
        page.locator("#viewer .save:visible, main:not(:has(~ #viewer[open])) .save").click()
    download.value.save_as(path)
    return Path(path)


def load(page, path):
    """Loads a file, and gives what the page says of it."""
    page.set_input_files("#feedback-file", path)
    said = page.locator(".feedback [role=status]", has_text=f"{Path(path).name} was ")
    return said.text_content()


def entry(run, case_id, **words):
    return {"run_id": run.id, "case_id": case_id, "trial": 1} | words


def file_of(path, *entries, **more):
    return support.write(path, json.dumps({"format": 1, "reviews": entries} | more))


def notes(run, path):
    return {case_id: note for (case_id, _), note in run.review(path).notes.items()}


def test_two_tabs_add_to_one_draft(visit, run):
    first, second = visit(run), visit(Path("report.html"))
    second.set_viewport_size(PHONE)

    write_note(first, "cup", "Too weak.")
    write_note(second, "pot", "Too cold.")
    expect(open_case(first, "pot")).to_have_value("Too cold.")
    press(first, "x")
    expect(second.locator('[data-verdict="failed"]')).to_have_attribute("aria-pressed", "true")
    first.close()
    second.reload()

    assert notes(run, save(second)) == {"cup": "Too weak.", "pot": "Too cold."}


def test_a_tab_that_missed_a_change_does_not_overwrite_it(visit, run):
    awake, asleep = visit(run), visit(Path("report.html"), script=MISS_EVENTS)
    note = open_case(asleep, "cup")

    write_note(awake, "cup", "Too weak.")
    asleep.wait_for_function("() => Object.values(localStorage).join().includes('Too weak.')")
    note.press_sequentially("C")

    assert notes(run, save(asleep)) == {"cup": "C\n\nToo weak."}


def test_an_older_file_leaves_later_edits_and_a_newer_one_brings_them(visit, run):
    page = visit(run)
    write_note(page, "cup", "First thought.")
    older = save(page, "older.json")
    write_note(page, "cup", "Second thought.")

    assert "Your later edit was kept for: cup #1." in load(page, older)
    newer = save(page, "newer.json")
    assert notes(run, newer) == {"cup": "Second thought."}

    page.close()
    page = visit(Path("report.html"), script="localStorage.clear()")
    load(page, older)
    expect(open_case(page, "cup")).to_have_value("First thought.")
    load(page, newer)
    expect(page.locator("#panes textarea")).to_have_value("Second thought.")


@pytest.mark.parametrize(
    ("saved_at", "verdict", "note"),
    [
        ("2001-01-01T00:00:00.000Z", "passed", "Mine.\n\nTheirs."),
        ("2999-01-01T00:00:00.000Z", "failed", "Theirs.\n\nMine."),
    ],
)
def test_notes_that_were_written_apart_are_both_kept_once(visit, run, saved_at, verdict, note):
    page = visit(run)
    write_note(page, "cup", "Mine.")
    page.click('[data-verdict="passed"]')
    theirs = entry(run, "cup", note="Theirs.", verdict="failed")

    assert "Both notes and the newer verdict were kept for: cup #1" in load(
        page, file_of("a.json", theirs, saved_at=saved_at)
    )
    load(page, file_of("again.json", theirs, saved_at=saved_at))

    assert [(review.verdict, review.note) for review in run.review(save(page)).trials] == [(verdict, note)]


def test_a_rewritten_report_joins_the_draft_and_the_file_in_the_folder(visit, run):
    page = visit(run)
    write_note(page, "cup", "A tpyo.")
    write_note(page, "pot", "Wrong.")
    path = save(page, run.path / "feedback.json")
    path.write_text(path.read_text().replace("A tpyo.", "Mended in an editor.", 1))
    write_note(page, "pot", "")

    run.report("report.html")
    page.reload()
    page.reload()

    assert notes(run, save(page)) == {"cup": "Mended in an editor."}
    load(page, path)
    assert notes(run, save(page)) == {"cup": "Mended in an editor.", "pot": "Wrong."}


def test_a_history_keeps_the_notes_on_versions_that_it_no_longer_shows(visit):
    history = se.History("history")

    def add(number):
        skill = support.make_skill(f"v{number}/tea", f"Steep for {number} min.")
        run = support.run(support.agent_that(), [support.always], skill=skill)
        history.add(run)
        return run

    add(0)
    second = add(1)
    page = visit(history)
    write_note(page, "cup", "On v1.")
    close(page)
    add(2)
    history.report("report.html")
    page.reload()
    expect(open_case(page, "cup", 1)).to_have_value("On v1.")
    close(page)
    for number in range(3, 10):
        add(number)
    history.report("report.html")
    page.reload()

    expect(page.locator("#feedback-state")).to_contain_text("Saving also keeps 1 review of other runs")
    assert notes(second, save(page)) == {"cup": "On v1."}


def test_saving_keeps_what_a_file_said_of_other_runs(visit, run):
    other = support.run(support.agent_that(), [support.always])
    path = file_of(run.path / "feedback.json", entry(run, "cup", note="Ours."), entry(other, "cup", note="Theirs."))
    page = visit(run)

    write_note(page, "pot", "More.")
    save(page, path)

    assert (notes(run, path), notes(other, path)) == ({"cup": "Ours.", "pot": "More."}, {"cup": "Theirs."})


def test_a_rescored_run_inherits_reviews_until_it_has_its_own(visit, run):
    config = se.Config(dataset=support.cases("cup", "pot"), judges=[support.always])
    rescored = se.Runner(config, backend=support.agent_that()).rescore_sync(run)
    page = visit(rescored)

    load(page, file_of("first.json", entry(run, "cup", note="Weak."), entry(run, "pot", note="Cold.")))
    expect(open_case(page, "cup")).to_have_value("Weak.")
    write_note(page, "pot", "")

    path = save(page)
    assert [review.note for review in rescored.review(path).trials] == ["Weak."]
    assert notes(run, path) == {"cup": "Weak.", "pot": "Cold."}


@pytest.mark.parametrize("storage", ["full", "blocked"])
def test_without_storage_the_page_warns_and_a_reload_keeps_the_notes(visit, run, storage):
    page, prompts = visit(run, script=BLOCK_STORAGE * (storage == "blocked")), []
    page.on("dialog", lambda dialog: (prompts.append(dialog.type), dialog.accept()))
    write_note(page, "cup", "Short.")
    if storage == "full":
        page.evaluate(FILL_STORAGE)
    long = "Now a much longer note. " * 20 + "End."

    write_note(page, "cup", long)
    expect(page.locator("#viewer .no-draft")).to_be_visible()
    page.reload()

    assert prompts == ["beforeunload"]
    assert notes(run, save(page)) == {"cup": long}
    expect(page.locator(".no-draft:visible")).to_have_count(0)


def test_a_draft_of_the_first_release_is_taken_over_once(visit, run):
    page = visit(run)
    old = [
        entry(run, "cup", note="From before.", verdict="maybe", judges={}),
        entry(run, "pot", note="Gone.", verdict="failed"),
    ]
    drafts = {
        f"skilleval:{json.dumps([[[run.id, run.info.created_at]], 2914])}": json.dumps({"reviews": old}),
        f"skilleval:{json.dumps([[[run.id, 'earlier']], 2914])}": json.dumps({"reviews": [old[0] | {"note": "No."}]}),
        f"skilleval:{json.dumps([[[run.id, run.info.created_at]], 7])}": "{",
        "skilleval:junk": "3",
        "skilleval-review:junk": "null",
    }
    page.evaluate("drafts => Object.assign(localStorage, drafts) && null", drafts)

    page.reload()
    expect(open_case(page, "cup")).to_have_value("From before.")
    load(page, file_of("a.json", entry(run, "pot", verdict="passed"), saved_at="2001-01-01T00:00:00.000Z"))
    open_case(page, "pot")
    page.click('[data-verdict="failed"][aria-pressed="true"]')
    write_note(page, "cup", "Reworded.")
    write_note(page, "pot", "")
    page.reload()

    assert notes(run, save(page)) == {"cup": "Reworded."}


@pytest.mark.parametrize("sandbox", ["", 'sandbox="allow-scripts"'])
def test_in_a_frame_the_review_works_and_the_hosts_history_is_left_alone(visit, run, sandbox):
    page = visit(framed(run, sandbox))
    frame, steps = page.frames[1], page.evaluate("history.length")

    write_note(frame, "cup", "In a notebook.")
    expect(frame.locator("#copy-link")).to_be_hidden()
    frame.click("#viewer .save")
    text = frame.input_value("#copy textarea")
    frame.click("#copy .dismiss")
    frame.click("#close")
    frame.click("#theme")

    expect(frame.locator("dialog[open]")).to_have_count(0)
    assert notes(run, support.write("copied.json", text)) == {"cup": "In a notebook."}
    assert (page.evaluate("history.length"), frame.url) == (steps, "about:srcdoc")


def feedback_files(run):
    """Good files, and files with one thing changed."""
    good = entry(run, "cup", note="Café ☕", verdict="passed", judges={"always": "failed"})
    values = ["null", "true", "false", "0", "1", "2", "-1", "1.0", "0.0", "1e0", "NaN", '""', '"1"', '"passed"']
    values += ["[]", "{}", '["passed"]', '{"a": "failed"}', '{"a": true}', '["other"]', "[3]", "01"]
    whole = {"format": 1, "runs": [run.id], "saved_at": "", "reviews": [good]}
    for value in values:
        for key in whole:
            yield json.dumps(whole | {key: "@"}).replace('"@"', value).encode()
        for key in [*good, "edited_at", "replaces"]:
            yield json.dumps(whole | {"reviews": [good | {key: "@"}]}).replace('"@"', value).encode()
        yield f'{{"format": 1, "reviews": [], "runs": {value}}}'.encode()
        yield value.encode()
    for key in good:
        yield json.dumps(whole | {"reviews": [{name: good[name] for name in good if name != key}]}).encode()
    luck = random.Random(0)
    for _ in range(80):
        letters = list(luck.choice(list(good)))
        for _ in range(luck.randint(1, 3)):
            place = luck.randrange(len(letters) + 1)
            letters[place : place + luck.randint(0, 1)] = luck.choice(["", *"aeirst_"])
        yield json.dumps(whole | {"reviews": [{"".join(letters): 1} | good]}).encode()
    for others in ([good | {"note": "The last counts."}], [entry(run, "cup")], [entry(run, "gone", note="?")]):
        yield json.dumps(whole | {"reviews": [good, *others]}).encode()
    yield json.dumps({"format": 1, "reviews": [good | {"run_id": "other"}]}).encode()
    text = json.dumps(whole, ensure_ascii=False)
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "cp1252"):
        for variant in (text, f"\ufeff{text}", f"\ufeff\ufeff{text}\x1a", f"{text},"):
            yield variant.encode(encoding, "ignore")
    yield text.encode().replace(b"Caf", b"\x93Caf")
    yield b""


def words_of(run, content):
    """What `run.review()` reads in a file, or None if it refuses it."""
    with warnings.catch_warnings(action="ignore"):
        try:
            review = run.review(support.write("given.json", content))
        except se.ConfigError:
            return None
    return [(said.trial.case_id, said.verdict, said.judges, said.note) for said in review.trials]


def test_the_page_accepts_the_files_that_review_accepts(visit, run):
    files = list(feedback_files(run))
    page = visit(run)

    answers = page.evaluate(LOAD_EACH, [list(content) for content in files])

    accepted = [words_of(run, content) is not None for content in files]
    assert [content for content, ours, said in zip(files, accepted, answers, strict=True) if ours != said] == []
    assert 100 < sum(accepted) < len(files) - 100
    assert words_of(run, save(page).read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_the_page_reads_a_file_as_review_does(visit, run, encoding):
    entries = [
        entry(run, "cup", note="An earlier entry."),
        entry(run, "cup", note="Café, 5 €", verdict="failed", judges=[]),
        entry(run, "pot", note=None),
        entry(run, "gone", note="No such case."),
    ]
    content = json.dumps({"format": 1, "reviews": entries}, ensure_ascii=False).encode(encoding)
    page = visit(run)

    load(page, support.write("a.json", content))

    expect(page.locator("#feedback-state")).to_contain_text("1 trial reviewed. Saving also keeps 1 review")
    assert words_of(run, save(page).read_bytes()) == words_of(run, content) == [("cup", "failed", {}, "Café, 5 €")]
    refusal = load(page, file_of("b.json", entry(run, "pot", verdit="passed")))
    assert refusal == 'b.json was not loaded: reviews[0].verdit is an unknown key (did you mean "verdict"?).'
