"""Our wheel in JupyterLite, whose kernel is Pyodide in a worker. The page fetches only loopback."""

import hashlib
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from urllib.parse import urlencode

import platformdirs
import pytest
from packaging.utils import canonicalize_name

from tests.panels.user import provider
from tests.support.browser import ROOT, allow_cors
from tests.support.server import KEY
from tests.support.shared import unavailable

pytestmark = pytest.mark.native

# What the kernel needs to start, and what our wheel and its extra `notebook` depend on.
PACKAGES = ["micropip", "ipython==9.12.0", "pydantic", "docstring-parser", "fastjsonschema"]
PLATFORM = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32"]
OPEN = """\
%pip install clientagent[notebook]
import clientagent
agent = clientagent.create_agent()
agent.open_config_panel()"""
ASK = """\
chunks = [chunk.text async for chunk in clientagent.create_agent().stream("Hi")]
print(chunks, agent.ask_sync("Hi").text.upper())"""


def python(*args, cwd=ROOT):
    done = subprocess.run([sys.executable, "-m", *args], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]


def wheels():
    """Downloaded once. The widgets' Python must be of the same release as their front end."""
    wanted = PACKAGES + [f"{name}=={version(name)}" for name in ("anywidget", "ipywidgets")]
    digest = hashlib.sha256(repr(wanted + PLATFORM).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("clientagent", False) / f"test-wheels-{digest}"
    if not folder.is_dir():
        draft = folder.with_suffix(".new")
        python("pip", "download", "--only-binary=:all:", *PLATFORM, "-d", draft, *wanted)
        draft.rename(folder)
    return folder


def stock_with(pyodide, index):
    """Pyodide from npm has no packages. Give it those of the wheels that its lock file names."""
    lock = json.loads((pyodide / "pyodide-lock.json").read_bytes())
    files = {canonicalize_name(file.name.split("-")[0]): file for file in index.iterdir()}
    packages = {name: entry for name, entry in lock["packages"].items() if name in files}
    # PyPI's IPython needs this, and Pyodide's own build does not.
    lexers = {"name": "ipython-pygments-lexers", "imports": [], "depends": []}
    packages[lexers["name"]] = packages["pygments"] | lexers
    packages["ipython"]["depends"].append(lexers["name"])
    for name, entry in packages.items():
        file = files[name].rename(pyodide / files[name].name)
        entry["file_name"], entry["version"] = file.name, file.name.split("-")[1]
        entry["sha256"] = hashlib.sha256(file.read_bytes()).hexdigest()
        entry["depends"] = [n for n in entry["depends"] if canonicalize_name(n) in packages]
    (pyodide / "pyodide-lock.json").write_text(json.dumps(lock | {"packages": packages}))


@pytest.fixture
def lite(tab, tmp_path):
    """Serves a JupyterLite site at /lite/."""
    if not all(map(find_spec, ("jupyterlite_pyodide_kernel", "anywidget", "pip"))):
        unavailable("JupyterLite, pip or the extra 'notebook' is not installed.")
    index = shutil.copytree(wheels(), tmp_path / "pypi")
    python("hatchling", "build", "-t", "wheel", "-d", index)

    pyodide = shutil.copytree(ROOT / "node_modules" / "pyodide", tmp_path / "pyodide")
    stock_with(pyodide, index)

    base = f"{tab.site.url}/pyodide/"
    kernel = {
        "pyodideUrl": f"{base}pyodide.mjs",
        "disablePyPIFallback": True,
        "loadPyodideOptions": {"packageBaseUrl": base, "lockFileURL": f"{base}pyodide-lock.json"},
    }
    plugins = {"litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel}}
    (tmp_path / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": plugins}))
    python("jupyterlite_core", "build", "--apps=repl", "--no-sourcemaps", cwd=tmp_path)
    tab.site.folders |= {"/lite/": tmp_path / "_output", "/pyodide/": pyodide}


@pytest.mark.timeout(300)
async def test_the_wheel_installs_opens_its_panel_and_answers(lite, tab, server):
    allow_cors(server).always = provider(["small"])
    page = tab.page
    page.set_default_timeout(120_000)
    await tab.open("/lite/repl/index.html?" + urlencode({"kernel": "python", "code": OPEN}))
    panel = page.locator(".caj-notebook")
    first = page.locator(".caj-notebook form, [data-mime-type$='stderr']").first
    assert "Provider" in await first.inner_text()
    await panel.get_by_label("Provider").select_option("openai-compatible")
    await panel.get_by_label("Address").fill(f"{server.url}/v1")
    await panel.get_by_label("API key").fill(KEY)
    await page.keyboard.press("Enter")
    await panel.get_by_role("button", name="Done").click()

    await page.locator(".jp-CodeConsole-promptCell .cm-content").fill(ASK)
    await page.keyboard.press("Shift+Enter")
    await page.get_by_text("['Hello', ' there'] HELLO THERE").wait_for()
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
