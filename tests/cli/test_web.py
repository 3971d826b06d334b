import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from clientagent import create_agent
from tests.support.browser import ROOT, Tab, browser, built  # noqa: F401
from tests.support.llama import model_path
from tests.support.server import KEY
from tests.support.terminal import COMMAND, run


@pytest.fixture(autouse=True)
def stored(home):
    """A profile with secrets, and a runtime in the cache so that no test has to build it."""
    shutil.copytree(built(), home / "cache" / "web")
    secrets = {
        "api_key": KEY,
        "headers": {"x-key": KEY},
        "base_url": f"https://a.invalid/v1?k={KEY}",
    }
    agent = create_agent()
    agent.save_profile("work", {"provider": "groq", "model": "m", **secrets})
    agent.set_active_profile("work")


@contextmanager
def serving(*args):
    command = [*COMMAND, "web", "--port", "0", *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield url
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130


def get(url, path, **headers):
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_it_serves_its_site_and_nothing_else(home):
    with serving("-p", "work") as url:
        port = urlsplit(url).port
        assert b"<h1>Chat</h1>" in get(url, "/?code=1").body
        assert get(url, "/", host=f"localhost:{port}").status == 200
        wasm = get(url, "/dist/runtime/pyodide.asm.wasm")
        assert wasm.getheader("content-type") == "application/wasm"
        profile = get(url, "/profile.json").body.decode()
        assert json.loads(profile)["baseURL"] == "https://a.invalid/v1" and KEY not in profile

        settings = next(home.glob("*.json"))
        for path in (f"/dist/../../{settings.name}", f"/%2e%2e/{settings.name}", f"/{settings}"):
            assert get(url, path).status == 404
        for host in (f"other.test:{port}", f"127.0.0.1.other.test:{port}", "127.0.0.1:1", ""):
            assert get(url, "/profile.json", host=host).status == 403
        assert f"Can't use port {port}" in run("web", "--port", port).stderr


def test_an_export_holds_no_key_and_replaces_only_its_own_files(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "notes.txt").write_text("mine")
    assert run("web", "--export", site, "-p", "work").returncode == 0
    assert not any(KEY.encode() in content for content in contents(site).values())
    assert run("web", "--export", site).returncode == 0
    assert json.loads((site / "profile.json").read_text()) is None

    (site / "index.html").write_text("edited")
    before = contents(site)
    refused = run("web", "--export", site, "-p", "work")
    assert refused.returncode == 1 and "index.html" in refused.stderr
    assert contents(site) == before and before["notes.txt"] == b"mine"


def test_the_embedded_model_cannot_be_exported(tmp_path):
    done = run("web", "--export", tmp_path / "site", "-p", "local/smollm2")
    assert "static site can't run" in done.stderr and not (tmp_path / "site").exists()


def test_it_says_when_node_is_missing(tmp_path):
    assert "Node 20" in run("web", "--export", tmp_path, env={"PATH": str(tmp_path)}).stderr


async def test_an_export_from_the_wheel_runs_in_a_subfolder(tmp_path, browser):  # noqa: F811
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    os.symlink(ROOT / "node_modules", tmp_path / "installed/clientagent/npm/node_modules")
    env = {"PYTHONPATH": str(tmp_path / "installed")}
    done = run("web", "--export", tmp_path / "site", "-p", "work", env=env)
    assert done.returncode == 0, done.stderr
    async with Tab(browser) as tab:
        tab.site.folders = {"/my/chat/": tmp_path / "site"}
        await tab.open("/my/chat/")
        await tab.page.get_by_role("button", name="m", exact=True).click()
        await tab.page.get_by_text("m · a.invalid").wait_for()


async def test_only_the_served_page_reaches_the_embedded_model(browser, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CLIENTAGENT_LOCAL_THREADS", "1")
    with serving("-p", f"local/{model_path()}") as url:
        profile = json.loads(get(url, "/profile.json").body)
        async with Tab(browser) as tab:
            await tab.open()
            list_models = """const headers = {authorization: `Bearer ${profile.apiKey}`};
                return fetch(`${profile.baseURL}/models`, {headers})
                    .then((response) => response.status, (error) => error.name)"""
            assert await tab.run(list_models, profile=profile) == "TypeError"

            await tab.page.goto(url.replace("127.0.0.1", "localhost"))
            await tab.page.get_by_label("Message").fill("What is the capital of France?")
            await tab.page.get_by_role("button", name="Send").click()
            said = tab.page.locator(".assistant, .error, .aside").first
            assert await said.get_attribute("class") != "error", await said.inner_text()
            assert await tab.run("return localStorage.length + sessionStorage.length") == 0
