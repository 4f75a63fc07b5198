"""The live page, in Chromium."""

import functools
import http.server
import os
import re
import shutil
import threading
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect, sync_playwright

import strehl

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
CORRECTED = re.compile(r"0\.[789]\d")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"), args=QUIET
        )
        yield browser.new_page()


def test_the_page_shows_the_demo_and_steers_it(lab, page):
    port, errors = lab.spawn("loop run --preset demo --frames 0 --port 0").port(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#strehl")).to_have_text(CORRECTED)
    colours = "(canvas) => new Set(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data).size"
    for picture in ["#frame-0 canvas", "#slopes-0 canvas", "#mirror-0 canvas", "#science-image canvas", "#histogram"]:
        assert page.locator(picture).evaluate(colours) > 10, picture
    page.click("#open")
    expect(page.locator("#state")).to_have_text("open")
    expect(page.locator("#mirror-0 figcaption")).to_have_text("Flat")
    expect(page.locator("#strehl")).not_to_have_text(CORRECTED)
    page.fill("#gain", "0.25")
    page.click("#set")
    page.click("#close")
    expect(page.locator("#state")).to_have_text("closed")
    assert strehl.Loop(port).stop()["gain"] == 0.25
    expect(page.locator("#notice")).to_contain_text("does not answer")
    assert not errors


def test_a_page_from_another_origin_cannot_drive_the_mirror(lab, page):
    port = lab.start("").port()
    url = f"http://127.0.0.1:{port}/set"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=lab.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        attempts = """(url) => Promise.allSettled(["cors", "no-cors"].map((mode) =>
            fetch(url, { method: "POST", mode, body: '{"closed": true}',
                         headers: { "Content-Type": "application/json" } })))
            .then((results) => results.map((result) => result.status))"""
        # The second is sent, as plain text, and its answer is hidden from the page.
        assert page.evaluate(attempts, url) == ["rejected", "fulfilled"]
        other.shutdown()
    headers = {"Content-Type": "application/json", "Host": "rebound.example"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(urllib.request.Request(url, b'{"closed": true}', headers))
    assert lab.status()["state"] == "open"
