"""Helpers for the tests that drive the report in Chromium."""

import html

from tests import support

PHONE = {"width": 360, "height": 740}


def expect(locator):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)
    return sync_api.expect(locator)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def framed(subject, sandbox):
    """A page that holds the report in a frame, as a notebook does."""
    source = html.escape(subject.report("report.html").read_text("utf-8"))
    frame = f'<!doctype html><meta charset=utf-8><iframe {sandbox} width=1100 height=700 srcdoc="{source}"></iframe>'
    return support.write("notebook.html", frame.encode())
