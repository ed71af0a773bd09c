import contextlib
import shutil
from pathlib import Path

import pytest

from tests.report import samples


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Install Chromium, and put it on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("comparison")):
        return samples.runner().compare_sync(samples.skill(2))


@pytest.fixture
def visit(browser):
    """Opens a result's report, or a file, in a new tab. An error in the page's own script fails the test."""
    context, errors = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def visit(subject, address="", script=""):
        page = context.new_page()
        page.add_init_script(script)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(
            (subject if isinstance(subject, Path) else subject.report("report.html")).absolute().as_uri() + address
        )
        return page

    yield visit
    context.close()
    assert errors == []
