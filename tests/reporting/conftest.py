import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.pages import WIDE, settle

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def tab():
    """In Chromium, or in the Firefox that MEMTAX_FIREFOX names."""
    firefox, chromium = os.environ.get("MEMTAX_FIREFOX"), shutil.which("chromium")
    if not (firefox or chromium):
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        if firefox:
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        tab = browser.new_page(viewport=WIDE)
        tab.set_default_timeout(90_000)
        yield tab
        browser.close()


@pytest.fixture
def visit(tab):
    """Open a page. Anything on the console, or any request that leaves the machine, fails the test."""
    faults, local = [], ("file:", "data:", "blob:", "http://127.0.0.1:")
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith(local) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(page, view="", *, wait=True):
        tab.goto("about:blank")
        tab.goto(f"{page if isinstance(page, str) else page.as_uri()}#{view}")
        return settle(tab) if wait else tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.set_viewport_size(WIDE)
    tab.emulate_media(color_scheme="light")
    assert faults == []


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Serve a folder as `python -m http.server` would. Unlike one from disk, its page lets a test read the canvases."""
    servers = []

    def serve(folder):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
