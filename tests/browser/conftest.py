import pytest
import pytest_asyncio

from tests.support.browser import Tab, allow_cors, browser, tab
from tests.support.wires import CHAT

__all__ = ["browser", "tab"]

HELPERS = """
globalThis.failure = async (work) => {
  try { await (typeof work === "function" ? work() : work); } catch (error) {
    return { ...error, name: error.name, message: error.message, isError: error instanceof Error };
  }
};
globalThis.all = async (stream) => Array.fromAsync(stream);
globalThis.texts = async (stream) => (await all(stream)).map((chunk) => chunk.text);
globalThis.sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
"""


@pytest.fixture
def llm(server):
    """The scripted server, open to pages. `llm.say` queues a reply on the chat wire."""
    server.say = lambda *said, **more: server.answer(CHAT.reply(*said, **more))
    return allow_cors(server)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def loaded(browser):
    """One page for a whole module, which must run its tests on the module's loop."""
    async with Tab(browser) as tab:
        await (await tab.load()).run(HELPERS)
        yield tab


@pytest_asyncio.fixture(loop_scope="module")
async def js(loaded, llm):
    """Runs JavaScript in that page. Its `make(options)` is an agent that talks to `llm`."""
    await loaded.run("localStorage.clear(); sessionStorage.clear()")
    loaded.console.clear()
    loaded.errors.clear()

    async def run(body, **names):
        make = "const make = (more) => createAgent({ profile, storageType: 'memory', ...more });"
        return await loaded.run(make + body, **{"profile": llm.profile(), **names})

    yield run
    assert not loaded.errors
    assert not [line for line in loaded.console if "Traceback" in line or "never" in line]
