import json
import socket
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from skilleval._report import limits
from tests import support
from tests.documents import files
from tests.report import samples
from tests.report.browsing import expect, press

pytestmark = pytest.mark.browser


def listed(page):
    return page.locator(".grid tbody tr:visible th b").all_inner_texts()


def test_cases_are_filtered_and_searched(visit, comparison):
    page = visit(comparison)
    assert listed(page) == [*(each.case_id for each in comparison.cases), "unrelated-poem"]

    press(page, "f")
    assert set(listed(page)) == {each.case_id for each in comparison.candidate.trials if each.status == "failed"}
    page.click('[data-filter="error"]')
    assert listed(page) == ["mileage"]
    page.click('[data-filter="all"]')
    press(page, "/")
    page.keyboard.type("EDGE august")
    assert listed(page) == ["empty-month"]
    page.keyboard.type("x")
    expect(page.locator("#shown")).to_have_text("No case matches.")


def test_a_line_shows_the_real_failure_and_the_search_sees_whole_texts(visit):
    def agent(task):
        if (task.case_id, task.trial) == ("cup", 1):
            raise ConnectionError("The provider hung up.")
        return "Tea."

    def strong(ctx):
        return ctx.case.id == "pot", f"Too weak. {'Steep it. ' * 40} Try Assam."

    cases = [se.Case("cup", f"{'Make tea. ' * 40} Use Rosé.", tags=[*"abcd", "fifth"]), se.Case("pot", "A pot.")]
    config = se.Config(dataset=cases, judges=[strong])
    page = visit(se.Runner(config, backend=agent).run_sync(trials=2))

    expect(page.locator(".why").first).to_contain_text("strong: Too weak.")
    for words in ("ROSE\u0301", "fifth", "assam", "provider hung"):
        page.fill("#search", words)
        assert listed(page) == ["cup"]


def test_the_search_says_when_a_case_is_too_long_for_it(visit, monkeypatch):
    monkeypatch.setattr(limits, "FILE", limits.FILE._replace(searched=200))
    cases = [se.Case("long", " ".join(f"w{n}" for n in range(200))), se.Case("short", "Tea.")]
    page = visit(support.run(support.agent_that(), [support.always], dataset=cases))

    page.fill("#search", "w199")

    expect(page.locator("#shown")).to_have_text("No case matches. (Too long to search whole: 1 other case.)")


def test_the_theme_survives_a_reload_and_reaches_another_tab(visit, comparison):
    page, other = visit(comparison), visit(Path("report.html"))

    page.click("#theme")
    expect(other.locator("html")).to_have_attribute("data-theme", "dark")
    page.reload()

    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_keyboard_walks_the_trials_with_old_beside_new(visit, comparison):
    page = visit(comparison)
    first, second = (each.case_id for each in comparison.cases[:2])

    press(page, "j", "ArrowRight", "Enter")
    expect(page.locator("#viewer-title")).to_have_text(first)
    expect(page.locator("#panes header h3")).to_have_text(["Baseline trial 2", "Candidate trial 2"])
    old, new = (each.bounding_box() for each in page.locator('[data-part="Reply"]').all())
    assert old["y"] == new["y"]
    assert old["x"] + old["width"] <= new["x"]
    expect(page.locator("#shared")).to_contain_text(samples.PROMPTS[first])

    press(page, "j")
    expect(page.locator("#viewer-title")).to_have_text(second)
    expect(page.locator(".active .status")).to_have_text("Failed")
    linked = visit(Path("report.html"), "#" + page.url.partition("#")[2])
    expect(linked.locator("#viewer-title")).to_have_text(second)

    press(page, "Escape")
    expect(page.locator(f'tr:has-text("{second}") button:focus')).to_have_count(1)
    press(page, "?")
    expect(page.locator("#help")).to_be_visible()


def test_outputs_are_rendered(visit, comparison):
    page = visit(comparison)

    page.click('tr:has-text("empty-month") th')

    pane = page.locator(".active")
    expect(pane.locator(".prose h1")).to_have_text("Expenses: empty-month")
    expect(pane.locator(".se-diff mark")).to_have_text(["1334", "1480"])
    expect(pane.locator(".se-table td").nth(3)).to_have_text("Casa Azul")
    expect(pane.locator(".graph rect")).to_have_count(4)
    expect(pane.locator(".metrics dd")).to_have_text(["14", "1", "0.93"])
    expect(pane.locator("img")).to_have_js_property("naturalWidth", 240)
    expect(pane.locator('[data-part="Outputs"] .json')).to_have_text(
        '{"currency": "EUR", "receipts": 14, "total": 1480.55}'
    )
    pane.locator(".failed-call summary").click()
    expect(pane.get_by_text("KeyError: 'CHF'")).to_be_visible()


def test_documents_are_shown_old_beside_new_and_downloaded(visit):
    menu = f"<style>@font-face{{src:url(data:font/woff2;base64,{'A' * 200_000})}}h1{{color:green}}</style><h1>Menu</h1>"
    old = {"a.xlsx": files.workbook(total=1237.5), "b.docx": files.memo(), "c.pdf": files.pdf("Old"), "d.html": menu}
    new = old | {"a.xlsx": files.workbook(), "c.pdf": files.pdf("New"), "e.pptx": files.deck()}
    config = se.Config(skill=support.make_skill(), dataset=support.cases("cup"), judges=[support.always])
    runner = se.Runner(config, backend=lambda task: support.agent_that(files=new if task.skill else old)(task))
    page = visit(runner.compare_sync(trials=3))

    page.click('tr:has-text("cup") th')

    before, after = page.locator('.file:has-text("a.xlsx")').all()
    expect(before.get_by_role("cell", name="1237.5", exact=True)).to_be_visible()
    expect(after.get_by_role("cell", name="=SUM(B2:B3)")).to_be_visible()
    assert before.bounding_box()["y"] == after.bounding_box()["y"]
    expect(page.locator(".pages img").last).to_have_js_property("naturalWidth", 1200)
    expect(page.frame_locator("#panes article:last-child iframe").locator("h1")).to_have_css("color", "rgb(0, 128, 0)")
    with page.expect_download() as started:
        after.get_by_role("button", name="Download").click()
    assert (started.value.suggested_filename, started.value.path().read_bytes()) == ("a.xlsx", new["a.xlsx"])
    expect(after).to_have_attribute("open", "")


def test_a_review_survives_a_reload_and_is_read_back(visit, comparison):
    page = visit(comparison)
    page.click('tr:has-text("empty-month") th')
    press(page, "p", "n")
    page.keyboard.type("Fine: just </script> réword it")
    press(page, "Escape", "ArrowRight")
    page.click('.active [data-judge="golden"] button')

    page.reload()
    expect(page.locator('.active [data-judge="golden"] button')).to_have_text("You: should pass")
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as("feedback.json")

    review = comparison.candidate.review("feedback.json")
    assert review.notes == {("empty-month", 1): "Fine: just </script> réword it"}
    assert {name: each.too_strict for name, each in review.agreement.items()} == {"golden": 2, "expectations": 1}
    assert comparison.baseline.review("feedback.json").trials == ()


def test_saved_feedback_is_shown_again_and_more_can_be_loaded(visit):
    run = support.run(support.agent_that(), [support.always], dataset=support.cases("cup", "pot"))

    def saved(path, case_id, run_id=run.id):
        reviews = [{"run_id": run_id, "case_id": case_id, "trial": 1, "note": f"On {case_id}"}]
        return support.write(path, json.dumps({"format": 1, "reviews": reviews})).absolute()

    saved(run.path / "feedback.json", "cup")
    page = visit(run)
    state = page.locator("#feedback-state")
    expect(state).to_contain_text("1 trial reviewed")

    page.set_input_files("#feedback-file", saved("other.json", "pot", "another-run"))
    expect(state).to_have_text("other.json was not loaded: it reviews no run of this report.")
    page.set_input_files("#feedback-file", saved("more.json", "pot"))
    expect(state).to_have_text("2 trials reviewed. Not saved to a file yet.")
    page.click('tr:has-text("cup") button.reviewed')
    expect(page.locator("#panes textarea")).to_have_value("On cup")


def test_an_agents_output_runs_no_script_and_reaches_no_server(visit):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        script = "<script>console.log('ran')</script>"
        html = (
            f"</script></textarea><!-- -->{script}<img src={url} onerror=\"console.log('ran')\"><h1>Hello</h1>"
            f"<link rel=preconnect href={url}><style>@import '{url}';</style><iframe src={url}></iframe>"
            f'<a href="{url}">More</a><!--'
        )
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{script}<image href="{url}"/></svg>'
        markdown = f"![cat]({url}) [here]({url}) [run](javascript:console.log('ran'))\n\n{html}"
        files = {"a.html": html, "b.svg": svg, "c.md": markdown, "d.csv": f"x\n{html}", "e.json": json.dumps([html])}
        emits = [events.Message(html), events.ToolCall(html, {html: html}), events.ToolResult(html)]
        judge = se.judge(name=script)(lambda ctx: (False, html))
        run = support.run(support.agent_that(markdown, files, emits), [judge], dataset=[se.Case(html, html)])
        page, logs = visit(Path(support.write("blank.html", ""))), []
        page.on("console", lambda message: logs.append(message.text))

        page.goto(support.write("cell.html", run._repr_html_() + run.trials[0]._repr_html_()).absolute().as_uri())
        page.goto(run.report("report.html").as_uri())
        page.click(".grid button")
        preview = page.frame_locator("iframe")
        expect(preview.locator("h1")).to_have_text("Hello")
        preview.get_by_text("More").click()
        page.locator(".link").first.click()
        expect(page.locator("#panes img")).to_have_js_property("naturalWidth", 9)
        expect(page.locator(".unloaded").first).to_contain_text("Image not loaded: cat")
        expect(page.locator("#viewer-title")).to_have_text(html)

        server.settimeout(1)
        with pytest.raises(TimeoutError):
            server.accept()
        assert "ran" not in logs

        # Outside the report, the same output does both.
        with page.expect_console_message(lambda message: message.text == "ran"):
            page.goto(support.write("bare.html", html).absolute().as_uri(), wait_until="commit")
        server.settimeout(30)
        server.accept()[0].close()


def test_a_long_grid_grows_as_the_reader_goes_on(visit):
    ids = [f"c{n:03}" for n in range(103)]
    page = visit(support.run(support.agent_that(), [lambda ctx: ctx.case.id != "c102"], dataset=support.cases(*ids)))
    assert listed(page) == ids[:100]

    press(page, "f")
    assert listed(page) == ["c102"]
    press(page, "f")
    page.click('tr:has-text("c099") button')
    press(page, "j", "Escape")
    assert listed(page) == ids


def test_both_themes_fit_a_phone(visit, comparison):
    page = visit(comparison)
    page.set_viewport_size({"width": 360, "height": 740})
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)

    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click('tr:has-text("empty-month") th')
    assert page.locator("#scroller").evaluate("each => each.scrollWidth") == 360


def test_a_notebook_keeps_its_own_styles_and_both_themes_read_well(visit, comparison):
    host = "<!doctype html><body><table id=theirs class=se-table><tr><td class=se-good><pre>x</pre></table>"
    styles = "all => all.map(each => [...getComputedStyle(each)].map(n => getComputedStyle(each).getPropertyValue(n)))"
    alone = visit(support.write("alone.html", host)).locator("#theirs, #theirs *").evaluate_all(styles)

    page = visit(support.write("cell.html", host + comparison._repr_html_()))

    assert page.locator("#theirs, #theirs *").evaluate_all(styles) == alone
    for ink, paper in (("#212121", 1.0), ("#eee", 0.012)):
        page.evaluate("ink => document.body.style.color = ink", ink)
        for tone in ("good", "bad", "unsure"):
            colour = page.locator(f".skilleval .se-{tone}").first.evaluate("each => getComputedStyle(each).color")
            channels = (((float(each) + 0.055) / 1.055) ** 2.4 for each in colour.rstrip(")").split()[1:])
            luminance = sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), channels, strict=True))
            assert (max(luminance, paper) + 0.05) / (min(luminance, paper) + 0.05) >= 4.5
