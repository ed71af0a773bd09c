"""The reports of a history and of a matrix, in a real browser."""

import contextlib
import itertools
import math
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from tests.report.browsing import PHONE, expect
from tests.support import write

pytestmark = pytest.mark.browser

TEAS = ("assam", "bancha", "ceylon", "darjeeling", "earl-grey", "gyokuro")
WIDTHS = pytest.mark.parametrize("size", [PHONE, {"width": 1280, "height": 800}], ids=["phone", "desktop"])


def skill(folder, ratings):
    """Its body gives the rating that each tea will get."""
    lines = "\n".join(f"{tea} {rating}" for tea, rating in zip(TEAS, ratings, strict=True))
    return write(f"{folder}/SKILL.md", f"---\nname: tea\ndescription: Brews tea.\n---\n{lines}\n").parent


def agent(task):
    task.emit(events.Usage(cost_usd=0.00125 if task.skill else 0.0005))
    return dict(line.split() for line in task.skill.body.splitlines())[task.case_id] if task.skill else "0"


def taste(ctx):
    return float(ctx.outputs.reply)


def is_drinkable(ctx):
    return ctx.outputs.reply == "1"


def runner(folder, judge):
    config = se.Config(skill=folder, dataset=[se.Case(tea, f"Brew {tea}") for tea in TEAS], judges=[judge])
    return se.Runner(config, backend=agent)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """v1 is the best, though it spoils gyokuro. Of the six after it, v6 and v7 spoil more."""
    best = (1, 1, 1, 1, 1, 0)
    versions = [(0, 0, 0, 0, 0.2, 1), best, *((1, 1, 1, 1, 1, n / 10) for n in (0.1, 0.2, 0.3, 0.4))]
    versions += [(1, 0.5, 1, 1, 1, 0), (1, 1, 0.8, 0, 1, 0)]
    with contextlib.chdir(tmp_path_factory.mktemp("history")):
        history = se.History("history")
        for ratings in versions:
            history.add(runner(skill("skills/tea", ratings), taste).run_sync(trials=2))
        return history


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    """Four cells have the same score and the same cost."""
    with contextlib.chdir(tmp_path_factory.mktemp("matrix")):
        names = ("first", "second", "third", "with-a-long-name-that-needs-more-than-one-line-on-a-phone")
        versions = [skill(Path(f"{name}/plugins/kitchen/skills/tea").absolute(), [1] * 6) for name in names]
        return runner(versions[0], is_drinkable).matrix_sync(versions=[None, *versions], trials=2)


def boxes(page, selector):
    return [element.bounding_box() for element in page.locator(f"{selector}:visible").all()]


def listed(page):
    return page.locator(".grid tbody tr:visible th b").all_inner_texts()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_cases_that_got_worse_are_first_marked_and_filtered(visit, history):
    page = visit(history)

    assert listed(page)[:4] == ["darjeeling", "ceylon", "bancha", "gyokuro"]
    expect(page.locator(".grid td.worse .mark")).to_have_text(["▼ 100 → 0", "▼ 100 → 80", "▼ 100 → 50", "▼ 100 → 0"])
    page.click('[data-filter="worse"]')
    assert len(listed(page)) == 4
    page.get_by_role("button", name="Worse in v7").click()
    assert listed(page) == ["darjeeling", "ceylon"]
    page.get_by_role("button", name="Worse in v1").click()
    assert listed(page) == ["gyokuro"]
    page.click(".grid tbody tr:visible th")
    expect(page.locator("#panes header h3")).to_have_text(["v0 trial 1", "v1 trial 1"])


def test_ratings_show_as_numbers_and_as_a_trend(visit, history):
    page = visit(history)
    square = page.locator(".grid tbody tr").first.locator("td.worse button").first

    assert square.evaluate("button => getComputedStyle(button, '::before').content") == '"0"'
    expect(page.locator(".plot .name")).to_have_text(["20", "83", "84", "84", "84", "84", "75", "63"])
    expect(page.locator(".plot figcaption")).to_contain_text("The score of each version")


def test_the_best_s_parent_is_kept_and_its_diff_is_the_open_one(visit, history):
    page = visit(history)

    expect(page.locator(".grid thead th")).to_have_text(["Case", "v0", "v1", "v4", "v5", "v6", "v7"])
    expect(page.locator(".sections details[open] h2")).to_have_text(["What changed from v0 to v1 (best)"])
    expect(page.locator(".sections details[open] .se-diff")).to_contain_text("+gyokuro 0")


def test_a_history_fits_a_phone(visit, history):
    page = visit(history)
    page.set_viewport_size(PHONE)

    marks = boxes(page, ".grid td.worse .mark")

    assert fits(page)
    assert len(marks) == 4
    assert all(mark["x"] + mark["width"] <= PHONE["width"] for mark in marks)


def test_a_matrix_leads_with_its_best_choice(visit, matrix):
    page = visit(matrix)

    expect(page.locator(".verdict")).to_have_text("Best: first/…/tea")
    expect(page.locator(".sentence").first).to_contain_text("scores 100 at $0.0013 per trial")
    expect(page.locator('[data-filter="failed"]')).to_have_text("Failed, apart from no skill 0")


@WIDTHS
def test_a_matrix_s_points_and_labels_can_all_be_read(visit, matrix, size):
    page = visit(matrix)
    page.set_viewport_size(size)

    centres = [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes(page, ".plot .number")]
    costs = boxes(page, ".plot .x")

    assert len(centres) == 5
    assert all(math.dist(one, other) >= 22 for one, other in itertools.combinations(centres, 2))
    assert len(costs) >= 2
    assert all(left["x"] + left["width"] + 4 <= right["x"] for left, right in itertools.pairwise(costs))
    labels = page.locator(".track p > :first-child, .key li")
    assert labels.evaluate_all("labels => labels.every((label) => label.scrollWidth <= label.clientWidth)")
    assert fits(page)
