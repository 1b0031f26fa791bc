"""Headless Chromium for the tests that look at a page."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MEDIA = {"desktop": (1280, 800), "phone": (375, 740), "print": (672, 1000)}  # the last is A4, less margins of 16 mm


@contextmanager
def chromium_page(**options):
    """A page whose script errors collect in `page.errors`, and which reaches nothing but files and loopback."""
    program = os.environ.get("FACEFLOW_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("no Chromium on PATH or in FACEFLOW_TEST_BROWSER")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*OFFLINE, loopback_only])
        page = browser.new_page(**options)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        browser.close()


def check_layout(page, address, medium):
    """Open a file or URL on one of MEDIA, and fail on what `layout_faults.js` finds there, or on a script error."""
    width, height = MEDIA[medium]
    page.set_viewport_size({"width": width, "height": height})
    page.emulate_media(media="print" if medium == "print" else "screen")
    page.goto(address.as_uri() if isinstance(address, Path) else address)
    faults = [*page.evaluate(Path(__file__).with_name("layout_faults.js").read_text("utf-8")), *page.errors]
    assert not faults, f"{len(faults)} faults on {medium}: {faults[:8]}"
