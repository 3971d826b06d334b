# ruff: noqa: E501 (JavaScript in strings)
"""What the build makes: its types, its size, its appetite, and the same from a wheel."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from clientagent import AgentError
from clientagent.hosts.native import runtime
from clientagent.hosts.native.local import serve
from tests.support.browser import ROOT, built
from tests.support.llama import model_path
from tests.support.server import body_of
from tests.support.shared import unavailable
from tests.support.wires import CHAT


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_tsc_accepts_a_program_that_uses_every_member():
    types = (built() / "clientagentjs.d.ts").read_text()
    program = ROOT / "tests/browser/whole_api.ts"
    flags = "--strict --noEmit --target es2022 --module nodenext --lib es2022,dom,dom.iterable"
    run("node", "node_modules/typescript/bin/tsc", *flags.split(), program)
    script = (built() / "clientagentjs.global.js").read_text()
    members = set(re.findall(r'(\w+): "(?:sync|async|property)"', script))
    assert len(members) > 40
    assert {name for name in members if not re.search(rf"\b{name}[(<:]", types)} == set()
    assert {name for name in members if f".{name}" not in program.read_text()} == set()


@pytest.mark.timeout(300)
def test_the_download_is_within_its_budget():
    files = [built() / "clientagentjs.global.js", *(built() / "runtime").iterdir()]
    measure = "zlib.brotliCompressSync(fs.readFileSync(process.argv[1])).length"
    with ThreadPoolExecutor() as pool:
        sizes = list(pool.map(lambda file: int(run("node", "-p", measure, file)), files))
    assert 3_000_000 < sum(sizes) <= 4_200_000


@pytest.mark.timeout(300)
def test_an_installed_wheel_builds_the_same_runtime(tmp_path):
    built()
    if not shutil.which("uv"):
        unavailable("uv is not on PATH.")
    run("uv", "build", "--wheel", "--out-dir", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "pyodide" in name]
        wheel.extractall(tmp_path / "site")
    code = "from clientagent.hosts.native.runtime import build, __file__; build('../out'); print(__file__)"
    assert str(tmp_path) in run(sys.executable, "-c", code, cwd=tmp_path / "site")
    script = "console.log((await import('./out/clientagentjs.esm.js')).createAgent().isReady())"
    assert run("node", "--input-type=module", "-e", script, cwd=tmp_path) == "false\n"


def test_a_build_without_node_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AgentError, match="needs Node 20 or newer, and there is none on PATH"):
        runtime.build(tmp_path)


async def test_a_page_streams_from_llama_cpp(tab):
    served = serve(str(model_path()), origin=tab.site.url)
    profile = {"provider": "llama.cpp", "model": "m", "temperature": 0, "maxTokens": 20}
    await tab.load()
    chunks, reply = await tab.run(
        """const stream = createAgent({ profile }).stream("What is the capital of France?");
        const chunks = [];
        for await (const chunk of stream) chunks.push(chunk.text);
        return [chunks, stream.reply];""",
        profile={**profile, "baseURL": served.base_url, "apiKey": served.api_key},
    )
    assert len(chunks) > 1 and "Paris" in reply["text"] == "".join(chunks)


# Pyodide's exports are the only way to the runtime, which the API hides.
WATCH = """
const instantiate = WebAssembly.instantiateStreaming;
WebAssembly.instantiateStreaming = async (...args) => {
  const made = await instantiate(...args);
  globalThis.wasm = made.instance.exports;
  return made;
};
const { createAgent } = await import("/dist/clientagentjs.esm.js");
"""
CHURN = """
const fetch = async (url, { body }) => new Response(JSON.parse(body).stream ? events : whole);
const { signal } = new AbortController(), scratch = wasm.malloc(64);
async function churn(times) {
  for (let n = 0; n < times; n++) {
    const agent = createAgent({ profile, fetch, storageType: "memory", onEvent: () => agent });
    const session = agent.createSession();
    agent.registerTool("t", () => session);
    await session.ask("Hi", { signal, approve: () => true });
    for await (const chunk of session.stream("Hi", { signal })) if (n % 2) break;
    if (n % 25 == 0) await gc({ type: "major", execution: "async" });
  }
  for (let n = 0; n < 3; n++) {
    await gc({ type: "major", execution: "async" });
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  wasm.PyGC_Collect();
  wasm.mallinfo(scratch);
  const bytesInUse = new Uint32Array(wasm.memory.buffer, scratch)[7];
  return [wasm.hiwire_num_refs(), bytesInUse];
}
return [await churn(50), await churn(500)];
"""


async def test_proxies_and_heap_stay_flat_over_1000_requests_of_500_dropped_agents(tab, fake):
    await tab.open()
    before, after = await tab.run(
        WATCH + CHURN,
        profile=fake.profile(),
        events=body_of(CHAT.stream("One two three")).decode(),
        whole=json.dumps(CHAT.plain("Hi")),
    )
    print(before, after)
    assert after[0] - before[0] < 50 and after[1] - before[1] < 200_000 < before[1]
