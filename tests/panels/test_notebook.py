"""The notebook view in a real JupyterLab, which is set to save its widgets' state."""

import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
from playwright.async_api import expect

from clientagent import create_agent
from tests.panels.user import provider
from tests.support.browser import browser, closed_port, tab
from tests.support.server import KEY, until
from tests.support.shared import unavailable

pytestmark = pytest.mark.native
__all__ = ["browser", "tab"]

CELLS = [
    """\
import sys, ipywidgets, clientagent
agent = clientagent.create_agent()
sys.modules["anywidget"] = None
try:
    agent.open_config_panel()
except clientagent.AgentError as error:
    print(error)
del sys.modules["anywidget"]
ipywidgets.Password(placeholder="A stock box")""",
    "agent.open_config_panel()",
    'print("It said:", agent.ask_sync("Hi").text)',
]
SETTINGS = {
    "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook, which is `tmp_path / "first.ipynb"`."""
    if not all(map(find_spec, ("jupyterlab", "anywidget"))):
        unavailable("JupyterLab or the extra 'notebook' is not installed.")
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    nbformat.write(notebook, tmp_path / "first.ipynb")
    own = tmp_path / ".jupyter"
    for name, settings in SETTINGS.items():
        file = own / "lab" / "user-settings" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(settings))
    port, token, log = closed_port(), os.urandom(16).hex(), tmp_path / ".log"
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *(f"--port={port}", f"--IdentityProvider.token={token}", "--expose-app-in-browser"),
        *("--ServerApp.port_retries=0", "--LabApp.extension_manager=readonly"),
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    env = os.environ | dict.fromkeys(folders, str(own))
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            while "is running at" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/doc/tree/first.ipynb?token={token}"
        finally:
            process.terminate()
    assert KEY not in log.read_text()


@pytest.mark.timeout(300)
async def test_a_first_run_leaves_no_key_in_the_notebook(lab, tab, server, tmp_path):
    page, file, frames = tab.page, tmp_path / "first.ipynb", {"sent": [], "received": []}
    server.always = provider(["small", "large", MARKUP])
    page.set_default_timeout(60_000)

    def listen(socket):
        socket.on("framesent", lambda frame: frames["sent"].append(str(frame)))
        socket.on("framereceived", lambda frame: frames["received"].append(str(frame)))

    async def run_cell(index):
        await page.evaluate(
            """async (index) => {
              const notebook = jupyterapp.shell.currentWidget;
              await notebook.sessionContext.ready;
              notebook.content.activeCellIndex = index;
              await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            index,
        )

    async def saved():
        before = file.stat().st_mtime_ns
        await page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        await until(lambda: file.stat().st_mtime_ns != before)
        return file.read_text()

    page.on("websocket", listen)
    await page.goto(lab)
    await page.get_by_text("| Idle").wait_for()
    await run_cell(0)
    await page.get_by_text("need the extra `notebook`").wait_for()
    await page.get_by_placeholder("A stock box").fill("kept-by-the-stock-box")
    await run_cell(1)

    panel = page.locator(".caj-notebook")
    await panel.get_by_label("Provider").select_option("openai-compatible")
    await panel.get_by_label("Address").press_sequentially(f"{server.url}/v1")
    await panel.get_by_label("API key").fill("wrong")
    await page.keyboard.press("Enter")
    await panel.get_by_text("Incorrect API key").wait_for()
    await panel.get_by_label("API key").clear()
    await panel.get_by_label("API key").press_sequentially(KEY)
    while_typing = await saved()
    assert "kept-by-the-stock-box" in while_typing and "NotebookView" in while_typing
    assert KEY[:8] not in while_typing

    await panel.get_by_label("API key").press("Enter")
    await expect(panel.get_by_role("option")).to_have_text([MARKUP, "large", "small"])
    await page.keyboard.type("sma")
    await expect(panel.get_by_role("option")).to_have_count(1)
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await panel.get_by_role("button", name="All profiles").click()
    active = create_agent().get_active_profile()
    assert (active.model, active.api_key) == ("small", KEY)
    assert [frame for frame in frames["received"] if KEY[:8] in frame] == []
    told = [frame for frame in frames["sent"] if KEY[:8] in frame]
    assert told and all('"method":"custom"' in frame for frame in told)

    await panel.get_by_role("button", name="Export").click()
    await panel.get_by_label("Include keys").check()
    async with page.expect_download() as download:
        await panel.get_by_role("button", name="Export").click()
    await (await download.value).save_as(exported := tmp_path / "exported.json")
    assert KEY in exported.read_text()
    create_agent().clear_profiles()
    await panel.get_by_role("button", name="Import").click()
    await panel.get_by_label("Settings file").set_input_files(exported)
    await panel.get_by_role("button", name="Import").click()
    await panel.get_by_text("Imported. Profiles: 1").wait_for()
    await panel.get_by_role("button", name="Done").click()
    await panel.get_by_text("The settings are closed").wait_for()

    await run_cell(2)
    await page.get_by_text("It said: Hello there").wait_for()
    at_the_end = await saved()
    assert "Hello there" in at_the_end and KEY[:8] not in at_the_end
