"""Chromium on a static site that holds the JavaScript build.

Import the `browser` and `tab` fixtures, and write `async def` tests. The site is on another origin
than the `server` fixture, so call `allow_cors(server)` for a provider that a page may use.
"""

import asyncio
import mimetypes
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from functools import cache
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.server import Response
from tests.support.shared import unavailable

ROOT = Path(__file__).parents[2]
BLANK = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Test</title><body></body>'
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="clientagent-test-")


@cache
def built():
    """A copy of what `npm run build` makes, which a later build does not change."""
    if not shutil.which("node") or not (ROOT / "node_modules" / "pyodide").is_dir():
        unavailable("The JavaScript build needs Node 20+ and `npm ci`.")
    done = subprocess.run(["node", "js/build.mjs"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return Path(shutil.copytree(ROOT / "dist", Path(_scratch().name, "dist")))


class Site:
    """Serves `files` (path to text or bytes), and then `folders` (path prefix to folder)."""

    def __init__(self):
        self.files = {"/": BLANK}
        self.folders = {"/dist/": built(), "/node_modules/": ROOT / "node_modules"}
        self.headers = {}
        self.requests = []
        site = self

        class Handler(SimpleHTTPRequestHandler):
            def do_GET(self):
                path = unquote(urlsplit(self.path).path)
                site.requests.append(path)
                content = site.content(path)
                self.send_response(404 if content is None else 200)
                kind = "text/html" if path.endswith("/") else mimetypes.guess_type(path)[0]
                for name, value in {"content-type": kind or "text/plain", **site.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content.encode() if isinstance(content, str) else content or b"")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def content(self, path):
        if path in self.files:
            content = self.files[path]
            return content() if callable(content) else content
        for prefix, folder in self.folders.items():
            file = Path(folder, path.removeprefix(prefix))
            file = file / "index.html" if file.is_dir() else file
            if path.startswith(prefix) and ".." not in path and file.is_file():
                return file.read_bytes()
        return None

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def allow_cors(server, origin="*"):
    """Make a scripted server answer preflights, which it doesn't record, and allow the origin."""
    scripted = server.next
    allowed = {"access-control-allow-origin": origin, "access-control-expose-headers": "*"}

    def answer(seen):
        if seen.method == "OPTIONS":
            asked = seen.headers.get("access-control-request-headers", "")
            more = {"access-control-allow-headers": asked, "access-control-allow-methods": "*"}
            return Response(headers=allowed | more | {"access-control-max-age": "600"})
        response = scripted(seen)
        return Response(response.reads, response.status, allowed | response.headers, response.end)

    server.next = answer
    return server


class Chromium:
    """One browser process. Each test connects to it from its own event loop."""

    def __init__(self, *flags):
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        if program is None:
            unavailable("Chromium is not on PATH.")
        self._profile = Path(tempfile.mkdtemp(dir=_scratch().name))
        as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        self._command = [
            *(program, "--headless", "--no-first-run", "--disable-component-update", *QUIET),
            *("--remote-debugging-port=0", f"--user-data-dir={self._profile}", *as_root, *flags),
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, "
            "EXCLUDE localhost",
            *("--no-proxy-server", "--js-flags=--expose-gc", "about:blank"),
        ]

    def __enter__(self):
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(self._command, stdout=quiet, stderr=quiet)
        port = self._profile / "DevToolsActivePort"
        while not (port.exists() and port.read_text()):
            assert self._process.poll() is None, "Chromium did not start."
            time.sleep(0.02)
        self.url = f"http://127.0.0.1:{port.read_text().split()[0]}"
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()


class Tab:
    """A Playwright `page` in a fresh `context`, and the `site` that it is on.

    `errors` holds the page's uncaught errors, and `console` what it logged.
    """

    def __init__(self, chromium, **context_options):
        self._chromium = chromium
        self._options = context_options
        self.errors = []
        self.console = []

    async def __aenter__(self):
        from playwright.async_api import async_playwright

        self.site = Site().__enter__()
        self._playwright = await async_playwright().start()
        self.browser = await self._playwright.chromium.connect_over_cdp(self._chromium.url)
        self.context = await self.browser.new_context(**self._options)
        self.page = await self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(error.message))
        self.page.on("console", lambda message: self.console.append(message.text))
        return self

    async def __aexit__(self, *_):
        await self.context.close()
        await self._playwright.stop()
        await asyncio.to_thread(self.site.__exit__)

    async def open(self, path="/"):
        await self.page.goto(self.site.url + path)
        return self

    async def load(self):
        """Open a blank page with the ES module's exports as globals."""
        await self.open()
        await self.run("Object.assign(globalThis, await import('/dist/clientagentjs.esm.js'))")
        return self

    async def run(self, body, **names):
        """Run the body of an async JavaScript function that has these variables."""
        return await self.page.evaluate(f"async ({{{', '.join(names)}}}) => {{{body}\n}}", names)


def closed_port():
    """A loopback port on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def browser():
    built()
    with Chromium() as chromium:
        yield chromium


@pytest.fixture
async def tab(browser):
    """A tab that has loaded nothing yet. An uncaught error in its page fails the test."""
    async with Tab(browser) as tab:
        yield tab
        assert not tab.errors
