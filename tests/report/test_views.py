import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import skilleval as se
from skilleval import _report, judges
from skilleval._report import Bullets, Diff, Heading, Line, Passage, Table
from tests import support

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = ["@ann", "#12", "https://a.test/b", ":tada:", "<b>", "&amp;", "1.", "---", "a", "é", " ", " ", "\n"]
MARKUP = st.lists(st.sampled_from([*PIECES, *"\\`*_[]()<>|~$#!-+="]), min_size=1, max_size=14).map("".join)


class Shown:
    def __init__(self, *summary):
        self.summary = summary

    def _summary(self):
        return self.summary


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.prose = [], "", ""
        self._in_code = False
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.prose += " " if self._in_code else data


EVERY_BLOCK = Shown(
    Heading("Sabotage of tea"),
    [Line("1 of 2 sections is protected", "unsure"), Bullets(["Add a case"])],
    Table(("section", "caught"), [("Timing", Line("yes", "good"))]),
    Diff("--- a\n+++ b\n@@ -1 +1 @@\n-Steep 3 min\n+Steep 5 min\n"),
    Passage("## Water\nBoil <it>.", "bad", "not protected"),
    [Line(""), Table(("empty",), [])],
)


def test_any_object_with_a_summary_prints():
    assert _report.text(EVERY_BLOCK).split("\n\n") == [
        "Sabotage of tea",
        "1 of 2 sections is protected\n- Add a case",
        "section  caught\n-------  ------\nTiming   yes",
        "--- a\n+++ b\n@@ -1 +1 @@\n-Steep 3 min\n+Steep 5 min",
        "[not protected]\n  | ## Water\n  | Boil <it>.",
    ]


def test_any_object_with_a_summary_has_every_view():
    page = _report.write(EVERY_BLOCK, "new/folder/page.html").read_text("utf-8")

    for html in (page, _report.notebook(EVERY_BLOCK), GITHUB.render(_report.markdown(EVERY_BLOCK))):
        text = Parsed(html).text
        for words in ("Sabotage of tea", "Add a case", "Timing", "+Steep 5 min", "not protected", "Boil <it>."):
            assert words in text


@given(MARKUP)
def test_text_stays_text_in_markdown(text):
    text = " ".join(f"{text} end".split())
    for block, tags in (
        (Line(text), {"p"}),
        (Heading(text), {"h3"}),
        (Bullets([text]), {"ul", "li"}),
        (Table([""], [[text]]), {"table", "thead", "tbody", "tr", "th", "td"}),
        (Passage(text), {"pre"}),
    ):
        page = Parsed(GITHUB.render(_report.markdown(Shown(block))))

        assert page.text.strip() == text
        assert set(page.tags) - {"code"} == tags
        assert not re.search(r"@|#\d|://|:tada:", page.prose)


def test_markdown_fits_a_comment_and_says_when_it_is_cut():
    table = Table(["case"], [["茶" * 5000]] * 5000)

    markdown = _report.markdown(Shown(*[table, Diff("+```\n" * 9000)] * 9))

    assert 30_000 < len(markdown.encode()) <= 60_000
    assert GITHUB.render(markdown).endswith("<p><em>Cut short. The HTML report has the rest.</em></p>\n")


def test_a_run_and_its_trial_show_an_agents_text_as_text():
    words = "<img src=x> \x1b[2J"
    run = support.run(support.agent_that(words), [lambda ctx: (False, ctx.outputs.reply)])

    for subject in (run, run.trials[0]):
        assert "<img src=x> \\x1b[2J" in str(subject)
        page = Parsed(subject._repr_html_())
        assert "<img src=x>" in page.text
        assert not {"img", "script"} & set(page.tags)


def test_a_trial_shows_its_golden_diff_prompt_and_reply():
    golden = support.write("cup.txt", "Steep 3 min\n")

    text = str(support.trial(support.agent_that("Steep 5 min"), [judges.Golden(golden)]))

    assert "-Steep 3 min\n+Steep 5 min" in text
    assert "[Prompt]\n  | Brew cup\n[Reply]\n  | Steep 5 min" in text


def test_a_long_run_lists_failures_first():
    ids = [f"c{n:02}" for n in range(45)]

    text = str(support.run(lambda task: task.case_id, [lambda ctx: ctx.case.id != "c44"], dataset=support.cases(*ids)))

    assert text.index("c44") < text.index("c00")
    assert "passed 44/45 (98%)" in text
    assert "... and 5 more cases" in text


def test_a_dataset_prints_only_the_columns_it_uses():
    dataset = se.Dataset(support.cases("cup", should_trigger=True), drafts=support.cases("pot"))

    assert str(dataset).splitlines() == [
        "1 case",
        "",
        "case  prompt    should trigger",
        "----  --------  --------------",
        "cup   Brew cup  yes",
        "",
        "Drafts, which do not run: pot",
    ]
    assert "0 cases" in se.Dataset()._repr_html_()


@pytest.mark.parametrize(("path", "message"), [(".", "is a folder"), ("file/report.html", "Cannot write")])
def test_a_report_that_cannot_be_written_says_why(path, message):
    support.write("file", "")

    with pytest.raises(se.ConfigError, match=message):
        _report.write(EVERY_BLOCK, path)


def test_printing_loads_nothing_that_only_html_needs():
    code = "import sys, skilleval; str(skilleval.Dataset()); print({'jinja2', 'markdown_it'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_case_line_gives_the_failure_before_an_error():
    def agent(task):
        if task.trial == 1:
            raise ConnectionError("The provider hung up.")
        return "Tea."

    config = se.Config(dataset=[se.Case("cup", "Brew")], judges=[lambda ctx: (False, "Too weak.")])
    text = str(se.Runner(config, backend=agent, retries=0).run_sync(trials=2))

    assert "Too weak" in next(line for line in text.splitlines() if line.lstrip().startswith("cup"))
