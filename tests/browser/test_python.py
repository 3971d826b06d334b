"""The ordinary package on a stock Pyodide, as PyScript and JupyterLite run it."""

import io
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.browser import ROOT
from tests.support.shared import RECORDINGS

LIBRARIES = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")
LIBRARIES += ("fastjsonschema", "docstring_parser")
START = """
const { loadPyodide } = await import("/node_modules/pyodide/pyodide.mjs");
const pyodide = await loadPyodide({ indexURL: "/node_modules/pyodide/" });
pyodide.unpackArchive(await (await fetch("/files.zip")).arrayBuffer(), "zip", { extractDir: "/" });
pyodide.runPython("import sys; sys.path[:0] = ['/main/src', '/main', '/libraries']");
"""


def archive(folders):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as files:
        for name, folder in {"main/src": ROOT / "src", **folders}.items():
            for path in [folder] if folder.is_file() else folder.rglob("*"):
                if path.is_file() and path.suffix != ".pyc":
                    files.write(path, Path(name, path.relative_to(folder)))
    return output.getvalue()


ASKING = """
import clientagent

agent = clientagent.create_agent(profile.to_py())
agent.register_tool("time", lambda: "12:00")
said = [(await agent.ask("When?")).text, [chunk.text async for chunk in agent.stream("Hi")]]
try:
    said += [agent.ask_sync("Hi").text, [chunk.text for chunk in agent.stream("Hi")]]
except clientagent.InputError as error:
    said.append(str(error))
said
"""


@pytest.mark.parametrize("jspi", [True, False])
async def test_blocking_calls_work_with_jspi_and_otherwise_say_to_await(tab, llm, jspi):
    tab.site.files["/files.zip"] = archive({})
    llm.say(calls=[("c1", "time", {})]).say("Noon").say("A b").say("Blocked").say("C d")
    await tab.open()
    said = await tab.run(
        f"""if (!jspi) delete WebAssembly.Suspending, delete WebAssembly.promising;
        {START}
        pyodide.globals.set("profile", profile);
        return (await pyodide.runPythonAsync(code)).toJs();""",
        code=ASKING,
        jspi=jspi,
        profile=llm.profile(),
    )
    assert said[:2] == ["Noon", ["A", " b"]]
    assert said[2:] == ["Blocked", ["C", " d"]] if jspi else "Use `await" in said[2]


async def test_python_in_a_worker_reads_indexeddb_on_first_use(tab):
    tab.site.files["/files.zip"] = archive({})
    tab.site.files["/worker.js"] = f"""{START}
        postMessage(await pyodide.runPythonAsync(`
            import clientagent
            from clientagent.hosts.browser.indexed import IndexedStorage, storage
            clientagent.create_agent().save_profile("p", {{"provider": "ollama", "model": "m"}})
            await storage.load()
            IndexedStorage().getItem(clientagent.current_host().default_storage_key() + ":profiles")
        `).catch(String));"""
    await tab.open()
    stored = await tab.run(
        """const worker = new Worker("/worker.js", { type: "module" });
        return new Promise((done) => (worker.onmessage = (event) => done(event.data)));"""
    )
    assert stored.startswith('{"p":{"id":"p"')


SUITE = """
import asyncio, contextlib, inspect, io, os
import pytest
from pyodide.ffi import run_sync

class OnThePagesLoop:
    passed = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        if inspect.iscoroutinefunction(test := pyfuncitem.obj):
            given = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
            run_sync(asyncio.ensure_future(test(**given)))
            return True

    def pytest_runtest_logreport(self, report):
        self.passed += report.when == "call" and report.passed

os.chdir("/main")
plugin = OnThePagesLoop()
options = "-q --tb=short --capture=sys --assert=plain --import-mode=importlib -p no:faulthandler"
with contextlib.redirect_stdout(io.StringIO()) as output:
    status = pytest.main([*options.split(), "tests"], [plugin])
[int(status), plugin.passed, output.getvalue()]
"""


@pytest.mark.timeout(400)
async def test_the_codec_loop_and_recording_tests_pass_inside_pyodide(tab):
    suites = ("conftest.py", "support", "providers", "core", "tools", "wire")
    folders = {f"main/tests/{name}": ROOT / "tests" / name for name in suites}
    for name in LIBRARIES:
        origin = Path(find_spec(name).origin)
        origin = origin.parent if origin.name == "__init__.py" else origin
        folders[f"libraries/{origin.name}"] = origin
    tab.site.files["/files.zip"] = archive({**folders, "shared/recordings": RECORDINGS})
    await tab.open()
    status, passed, output = await tab.run(
        f"{START} return (await pyodide.runPythonAsync(code)).toJs();", code=SUITE
    )
    print(output)
    assert status == 0 and passed > 300
