"""`show()` in a real JupyterLab."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.report.browsing import expect
from tests.support import write

pytestmark = pytest.mark.browser

LIGHT, DARK = "rgb(246, 246, 244)", "rgb(15, 16, 19)"


@pytest.fixture
def lab():
    """The address of a JupyterLab that serves the working folder, and reads none of the machine's settings."""
    home = Path("home").absolute()
    env = {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--IdentityProvider.token=test",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
        "--LanguageServerManager.autodetect=False",
    ]
    with (
        Path("lab.log").open("wb") as log,
        subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], env=env, stdout=log, stderr=log) as server,
    ):
        try:
            yield address_of(server, home)
        finally:
            server.terminate()


def address_of(server, home):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        # The server writes the page that opens it after the file that has its address.
        if any(home.rglob("jpserver-*-open.html")):
            return json.loads(next(home.rglob("jpserver-*.json")).read_bytes())["url"]
        time.sleep(0.1)
    raise AssertionError(Path("lab.log").read_text("utf-8"))


def notebook(*sources):
    cells = [
        {"cell_type": "code", "id": f"c{n}", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for n, source in enumerate(sources)
    ]
    kernel = {"name": "python3", "display_name": "Python 3"}
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells})


def command(page, name, **arguments):
    script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
    page.evaluate(script, [name, arguments])


def test_a_click_opens_a_transcript_in_both_themes(browser, lab, comparison):
    folders = [str(comparison.baseline.path), str(comparison.candidate.path)]
    write("lift.ipynb", notebook(f"import skilleval as se\nse.compare(*{folders}).show()"))
    # By default Playwright forces one colour scheme on every frame.
    with browser.new_context(viewport={"width": 1400, "height": 1200}, color_scheme="null") as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.goto(f"{lab}lab/tree/lift.ipynb?token=test")
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
        page.evaluate("async () => { await jupyterapp.restored; await jupyterapp.shell.currentWidget.revealed }")
        command(page, "notebook:run-all-cells")
        report = page.frame_locator(".skilleval-frame")

        expect(page.locator(".jp-OutputArea-output")).to_have_count(1)
        expect(report.locator("body")).to_have_css("background-color", LIGHT)
        report.locator("tr", has_text="refunded-hotel").locator("[data-trial]").last.click()
        expect(report.locator("#viewer")).to_contain_text("python totals.py receipts.csv")
        assert report.locator("body").evaluate("() => origin") == "null"

        command(page, "apputils:change-theme", theme="JupyterLab Dark")

        expect(report.locator("body")).to_have_css("background-color", DARK)
        expect(report.locator("#viewer")).to_be_visible()
