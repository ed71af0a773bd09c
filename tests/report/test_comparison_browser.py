"""A comparison's first screen gives one answer, in a real browser."""

import pytest

import skilleval as se
from tests.compare.builders import run_of

pytestmark = pytest.mark.browser

BAR = {"thresholds": {"has_a": {"min_pass_rate": 0.9}}}


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(
    ("replies", "options", "headline", "tone", "gate", "advice"),
    [
        ("a a a a a", BAR, "Better", "good", "green", "Ship it"),
        ("a a a a -", BAR, "Better, but misses a threshold", "bad", "red", "Do not ship it"),
        ("a a a a ?", {}, "Not fully measured", "unsure", "could not measure", "Rerun the 2 trials"),
    ],
)
def test_the_headline_the_advice_and_the_gate_agree(visit, width, replies, options, headline, tone, gate, advice):
    old, new = (run_of({"cup": own, "pot": own}, **options) for own in ("- - - - -", replies))
    comparison = se.compare(old, new)
    page = visit(comparison)
    page.set_viewport_size({"width": width, "height": 640})
    verdict, first, pill = (page.locator(f".hero {part}").first for part in (".verdict", ".sentence", ".gate p"))

    assert comparison.verdict == "better"
    assert (verdict.inner_text(), first.inner_text()) == (headline, comparison.advice)
    assert comparison.advice.startswith(advice)
    assert pill.inner_text().startswith(f"Gate: {gate}")
    assert page.locator(f".hero.{tone} .gate.{tone}").count() == 1
    box = first.bounding_box()
    assert box["y"] + box["height"] < 640 and box["x"] + box["width"] <= width


def test_the_words_match_the_intervals_and_the_rows(visit):
    # Five cases gain one trial each: the test says "likely better", and the plain t interval spans zero.
    old = dict.fromkeys("stuvw", "a a a a -") | {"same": "a a a a a"}
    page = visit(se.compare(run_of(old), run_of(dict.fromkeys(old, "a a a a a"))))
    text = page.locator("main").inner_text()

    assert "Likely better on similar cases (90% interval +0.1 to" in text
    assert "(+0.1 to" in page.locator(".track", has_text="On similar cases: better").inner_text()
    assert "Flaky" not in text and "passed every time" not in text
