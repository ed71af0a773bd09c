import json
import re
import shutil
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import events
from skilleval._report import exhibits, limits
from skilleval._report.diffs import diff_lines
from skilleval._report.embedded import Embedded
from skilleval._report.graphs import sketch
from tests import support
from tests.report import samples

pytestmark = pytest.mark.slow

SECRET = "tea-0123456789abcdef"


def page_of(subject):
    return subject.report("report.html").read_text("utf-8")


def words(html):
    html = re.sub(r"(?s)<style>.*?</style>|<script type=\"module\">.*?</script>", "", html)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def page_with(files=None, *, reply="Done.", emits=(), **config):
    return page_of(support.run(support.agent_that(reply, files, emits), [support.always], **config))


def test_a_run_shows_its_gate_and_keeps_errors_apart_from_failures():
    def agent(task):
        return {"good": "yes", "bad": "no"}[task.case_id]

    run = support.run(agent, [lambda ctx: ctx.outputs.reply == "yes"], dataset=support.cases("good", "bad", "broken"))

    text = words(page_of(run))

    assert "Failed 1 of 2 measured trials passed, and 1 trial could not be measured." in text
    assert "Passed 1/2 50% of measured trials Errors 1" in text
    assert all(each in text for each in ("Gate: red (exit code 1)", *run.gate.reasons))
    assert "$" not in text


def test_a_run_that_measured_nothing_claims_no_rate():
    text = words(page_of(support.run(support.agent_that(), [lambda ctx: 1 / 0])))

    assert "Could not measure 1 trial could not be measured." in text
    assert "%" not in text


def test_a_comparison_shows_the_verdict_its_notes_and_the_change_in_the_skill():
    comparison = samples.runner().compare_sync(samples.skill(1), cases=["mileage", "empty-month"])

    text = words(page_of(comparison))

    assert comparison.verdict_line.partition(": ")[2] in text
    assert all(each in text for each in (*comparison.notes, *comparison.gate.reasons))
    assert f"+- {samples.RULES[2]}" in text
    assert comparison.verdict_line in str(comparison)


def test_a_history_and_a_matrix_show_every_version():
    matrix = samples.runner().matrix_sync(versions=[samples.skill(1), samples.skill(4)], cases=["mileage"], trials=4)
    history = se.History("history")
    assert "No version has been added yet." in words(page_of(history))
    for cell in matrix.cells:
        history.add(cell.run, note=f"from {cell.label}")

    assert matrix.verdict_line in words(page_of(matrix))
    assert all(cell.label in str(matrix) for cell in matrix.cells)
    shutil.rmtree("eval")
    text = words(page_of(history))

    assert "12/12 (100%)" in text
    assert "12/12 (100%)" in str(history)
    assert f"+- {samples.RULES[3]}" in text
    assert "Only the scores of this trial are kept." in text


def test_a_history_of_rates_alone_says_that_it_has_no_counts():
    iterations = [{"version": "v0", "expectation_pass_rate": 0.65}, {"version": "v1", "expectation_pass_rate": 0.85}]
    support.write("old/history.json", json.dumps({"skill_name": "pdf", "current_best": "v1", "iterations": iterations}))

    assert "v1 (best) 85%, count unknown" in words(page_of(se.History("old")))


def test_files_that_hold_a_secret_are_withheld(monkeypatch):
    def agent(task):
        support.write(task.workspace / "config.md", f"key: {SECRET}")
        return "Done."

    monkeypatch.setenv("TEA_API_KEY", SECRET)
    run = support.run(agent, [support.always], skill=support.make_skill(body=SECRET), env={"TEA_API_KEY": SECRET})
    support.write(run.path / "attachments/cup/copy.txt", SECRET)

    page = page_of(run)

    assert SECRET not in page
    assert page.count("Withheld: the file holds a secret.") == 2
    shutil.rmtree(run.path / "attachments")
    shutil.rmtree(run.path / "skill")
    monkeypatch.delenv("TEA_API_KEY")
    assert SECRET not in page_of(run)


def test_large_and_binary_outputs_are_cut_visibly():
    files = {
        "log.txt": "茶" * 400_000,
        "model.bin": b"\0\1\2" * 99,
        "huge.png": samples.CHART + bytes(3_000_000),
        "rows.csv": "n\n" + "7\n" * 500,
        "empty.txt": "",
        "windows.txt": "café au lait".encode("cp1252"),
        "wide.txt": "thé vert".encode("utf-16"),
    }
    calls = [events.ToolCall("Bash", {"command": f"step {n}"}) for n in range(1000)]

    text = words(page_with(files, reply="r" * 150_000, emits=calls))

    assert re.search(r"茶 Cut: the first 100.0 kB of 1.2 MB are shown. The file is \S+/cases/cup/log.txt", text)
    for remark in (
        "Not shown: a binary file.",
        "the image is larger than 3.0 MB",
        "at most 200 rows",
        "The file is empty.",
        "the first 100,000 of 150,000 characters",
        "Cut: 600 events are not shown. Bash step 800",
        "café au lait",
        "thé vert",
    ):
        assert remark in text


def test_trials_share_the_room_and_failures_get_more(monkeypatch):
    monkeypatch.setattr(limits, "FILE", limits.FILE._replace(text=60_000))
    files = {"chart.png": samples.CHART, **{f"{n:02}.md": "" for n in range(30)}}
    agent = support.agent_that("r" * 50_000, files)

    page = page_of(support.run(agent, [lambda ctx: ctx.case.id != "c"], dataset=support.cases(*"abc")))

    failed, *passed = map(len, re.findall("r{100,}", page))
    assert failed > 2 * max(passed)
    assert failed + sum(passed) < 60_000
    assert "more files in the run's folder" in words(page)


def test_an_image_is_held_once_and_images_have_a_limit():
    page = page_of(support.run(support.agent_that(files={"a.png": samples.CHART}), [support.always], trials=3))
    images = Embedded(limits.FILE.images)

    assert (page.count("data:image/png"), page.count('<img data-image="0"')) == (1, 3)
    assert [images.add(bytes([n]) * 11_000_000, "image/png") for n in (1, 2, 1)] == [0, None, 0]


def test_a_damaged_record_is_reported_in_place():
    agent = support.agent_that(files={"a.txt": "x"}, emits=[events.Message("Hi")])
    run = support.run(agent, [support.always])
    support.write(run.path / "transcripts/cup/events.jsonl", "{")
    support.write(run.path / "feedback.json", "{")
    (run.path / "cases/cup/a.txt").unlink()

    with pytest.warns(se.SkillEvalWarning, match="leaves out the saved feedback"):
        text = words(page_of(run))

    assert "Part of this trial's record cannot be read" in text
    assert "a.txt 0 B Cannot be read" in text


def test_steps_and_conversations_are_shown_in_order():
    def agent(task):
        return '{"teas": ["green", "black"]}' if "List" in task.prompt else "Which pot?"

    steps = [
        se.Step("pick", "List teas", returns={"type": "object", "properties": {"teas": {"type": "array"}}}),
        se.Step("brew", "Brew {{ item }}", for_each="pick.teas"),
        se.Step("ask", "Serve it", replies=["The blue one."]),
    ]

    text = words(page_of(support.run(agent, [support.always], steps=steps)))

    assert re.search("pick/outputs.json.*brew/items/1.json.*ask/consultation.json", text)
    assert re.search("Step pick finished.*Step brew.*Step ask.*User The blue one.", text)


@pytest.mark.parametrize(
    ("path", "hint"),
    [("out/a.json", "graph"), ("out/deep/b.json", "metrics"), ("out/b.txt", None), ("other/b.json", None)],
)
def test_an_exact_name_wins_over_a_glob(path, hint):
    assert exhibits.hint_for(path, [se.Output("out", types={"*.json": "metrics", "a.json": "graph"})]) == hint


@pytest.mark.parametrize(
    "source",
    [
        "direction: right\na: Kettle {\n  shape: circle\n}\na.style.fill: red\n"
        "b: Pot\na -> b: pour\nCup <- b\nCup -> a",
        "flowchart TD\n  a[Kettle] -->|pour| b(Pot)\n  b --> Cup --> a\n  style a fill:#f00",
        'graph LR; a["Kettle"] -- pour --> b((Pot)); b ==> Cup; Cup -.-> a',
        'digraph tea { rankdir=LR; node [shape=box]; a [label="Kettle"]; b [label=Pot]\n'
        'a -> b [label="pour"]; b -> "Cup" -> a }',
        '{"nodes": [{"id": 1, "label": "Kettle"}, {"id": 2, "name": "Pot"}, "Cup"],'
        '"edges": [{"source": 1, "target": 2, "label": "pour"}, {"from": 2, "to": "Cup"}, ["Cup", 1]]}',
    ],
)
def test_each_graph_language_gives_the_same_sketch(source):
    drawn = sketch(source)

    assert [node.label for node in sorted(drawn.nodes, key=lambda node: node.y)] == ["Kettle", "Pot", "Cup"]
    assert [(edge.label, edge.directed) for edge in drawn.edges] == [("pour", True), ("", True), ("", True)]


@given(st.lists(st.sampled_from([*'ab{}[]|:;"\n ', "->", "<-", "--", "graph ", "digraph {"]), max_size=30).map("".join))
def test_any_text_gives_a_sketch_that_fits_or_none(source):
    if drawn := sketch(source):
        assert all(0 < node.x < drawn.width and 0 < node.y < drawn.height for node in drawn.nodes)


def test_a_hint_that_does_not_fit_leaves_the_file_as_text():
    outputs = [se.Output("out", types={"a.d2": "graph", "*.txt": "metrics"})]

    page = page_with({"out/a.d2": "no edges", "out/b.txt": "just words", "out/c.txt": "cups: 3"}, outputs=outputs)

    assert "no edges</pre>" in page
    assert "just words</pre>" in page
    assert "<dt>cups</dt><dd>3</dd>" in page


def test_a_diff_marks_the_words_that_changed_and_is_not_fooled_by_dashes():
    lines = diff_lines("--- a\n+++ b\n@@ -1 +1 @@\n--- steep 3 min\n+-- steep 15 min\n--- c")

    assert [(line.kind, line.changed) for line in lines[2:]] == [
        ("hunk", ""),
        ("removed", "3"),
        ("added", "15"),
        ("file", ""),
    ]


def test_of_many_judges_the_worst_are_shown_first():
    panel = [se.judge(name=f"j{n}")(lambda ctx, n=n: n != 44) for n in range(45)]
    run = support.run(support.agent_that(), panel)

    assert re.search(r"result\n.*\nj44 +0/1", str(run))
    assert "... and 5 more judges" in str(run)
    assert re.search("j44 0/1.*j4 1/1 .100%. Trials passed, by judge.*Judges.*j43 1/1", words(page_of(run)))


def test_runs_that_share_nothing_or_hold_nothing_still_have_a_report():
    old, new = (support.run(support.agent_that(), [support.always], dataset=support.cases(each)) for each in "ab")

    assert "No case has a score in both runs." in words(page_of(se.compare(old, new)))
    assert "Not scored: not in both" in words(page_of(se.compare(old, new)))
    shutil.rmtree(new.path / "results")
    assert "No trial has run." in words(page_of(se.Run.load(new.path)))
    assert "The candidate run is unfinished" in words(page_of(se.compare(old, new.path)))


def test_a_skill_creator_workspace_has_a_report():
    for iteration, passed in ((1, False), (2, True)):
        grading = {"expectations": [{"text": "Names the tea", "passed": passed, "evidence": f"Seen in {iteration}"}]}
        support.write(f"tea-workspace/iteration-{iteration}/eval-1/with_skill/grading.json", json.dumps(grading))

    text = words(page_of(se.History("tea-workspace")))

    assert "Seen in 1" in text
    assert "Seen in 2" in text


def test_what_is_only_recorded_does_not_push_a_judge_out_of_the_headline():
    facts = se.judge(name="facts", weight=0)(lambda ctx: dict.fromkeys("abcdefgh", False))
    page = page_of(support.run(support.agent_that(), [facts, support.always]))

    assert "always" in page.partition('<figure class="rates">')[2].partition("</figure>")[0]


def test_the_page_says_which_trials_were_reused():
    config = se.Config(dataset=support.cases("cup"), judges=[support.always])
    runner = se.Runner(config, backend=support.agent_that(), reuse=True)
    first, second = page_of(runner.run_sync(run_id="monday")), page_of(runner.run_sync())

    for words in ("Reused from monday", "reused ones included"):
        assert (words in first, words in second) == (False, True)
