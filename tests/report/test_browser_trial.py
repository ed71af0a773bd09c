"""An open trial: typing, links, Back, and the keyboard."""

from pathlib import Path

import pytest

from tests import support
from tests.report.browsing import PHONE, expect, press

pytestmark = pytest.mark.browser

DESKTOP = {"width": 1280, "height": 800}


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_typing_a_note_does_not_scroll_the_trial(visit, comparison, size):
    page = visit(comparison)
    page.set_viewport_size(size)
    page.click('.grid tr:has-text("empty-month") th')
    page.evaluate("document.querySelector('#scroller').scrollTop = 200")

    press(page, "n")
    page.keyboard.type("A note\non two lines")

    expect(page.locator(".active textarea")).to_have_value("A note\non two lines")
    assert page.locator("#scroller").evaluate("scroller => scroller.scrollTop") == 200


def test_a_link_opens_its_own_trial_or_says_that_it_cannot(visit, comparison):
    run_id = comparison.candidate.id
    page = visit(comparison, f"#run_id={run_id}&case_id=mileage&trial=9")
    notice, report = page.locator("#broken-link"), Path("report.html").absolute().as_uri()
    expect(notice).to_have_text('The link is to trial 9 of the case "mileage", which this report does not show.')

    for link, missing in (
        ("run_id=other&case_id=mileage&trial=1", 'the run "other"'),
        ("case_id=<b>", 'the case "<b>"'),
    ):
        page.goto(f"{report}#run_id={run_id}&case_id=mileage&trial=3")
        expect(page.locator(".active h3")).to_have_text("Candidate trial 3")
        expect(notice).to_be_hidden()
        page.goto(f"{report}#{link}")
        expect(notice).to_contain_text(missing)
        expect(page.locator("#viewer")).to_be_hidden()


def test_back_closes_the_trial_and_forward_opens_it_again(visit, comparison):
    page = visit(comparison)
    report, steps = page.url, page.evaluate("history.length")
    press(page, "j", "Enter", "j", "j")
    title = page.text_content("#viewer-title")

    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    assert page.url == report
    page.go_forward()
    expect(page.locator("#viewer[open] #viewer-title")).to_have_text(title)

    for _ in range(3):
        press(page, "Escape")
        expect(page).to_have_url(report)
        press(page, "Enter")
    expect(page.locator("#viewer")).to_be_visible()
    assert page.evaluate("history.length") == steps + 1


def test_the_link_is_copied_or_offered(visit, comparison):
    page = visit(comparison)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click('.grid tr:has-text("empty-month") th')
    press(page, "o")

    page.evaluate("window.setTimeout = () => 0")  # Or the message would go after a while.
    page.get_by_role("button", name="Copy link").click()

    expect(page.locator("#copied")).to_have_text("Link copied")
    link = page.evaluate("navigator.clipboard.readText()")
    other = visit(Path("report.html"), "#" + link.partition("#")[2], "delete Navigator.prototype.clipboard")
    expect(other.locator(".active h3")).to_have_text("Baseline trial 1")
    press(other, "c")
    expect(other.locator("#copy textarea")).to_have_value(link)


@pytest.mark.parametrize("name", ["wide.csv", "wide.md"])
def test_the_keyboard_scrolls_a_wide_table(visit, name):
    cells = [f"column_number_{n}" for n in range(30)]
    rows = [cells, ["---"] * 30, cells]
    text = "\n".join(",".join(row) if name.endswith("csv") else f"|{'|'.join(row)}|" for row in rows)
    page = visit(support.run(support.agent_that(files={name: text}), [support.always], trials=2))
    press(page, "j", "Enter")
    table = page.locator('.file [tabindex="0"]')
    expect(table).to_have_count(1)

    page.focus(".file > summary")
    press(page, "Tab", "ArrowRight")

    expect(table).to_be_focused()
    expect(table).not_to_have_js_property("scrollLeft", 0)
    expect(page.locator(".active h3")).to_have_text("Trial 1")


def test_on_a_phone_the_keys_mark_the_trial_that_is_in_sight(visit, comparison):
    page = visit(comparison)
    page.set_viewport_size(PHONE)
    page.click('.grid tr:has-text("empty-month") th')
    baseline, candidate = page.locator("#panes article").all()

    press(page, "o", "x")
    expect(baseline.locator('[data-verdict="failed"][aria-pressed="true"]')).to_be_in_viewport()
    expect(baseline.locator("h3")).to_be_in_viewport()

    page.evaluate("document.querySelector('#scroller').scrollTop = 0")
    press(page, "p")
    expect(candidate.locator('[data-verdict="passed"][aria-pressed="true"]')).to_be_in_viewport()
    assert page.locator("#viewer > header").evaluate("header => header.scrollWidth") == PHONE["width"]
