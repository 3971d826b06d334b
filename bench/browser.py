"""What a page pays, beside a stock Pyodide and OpenAI's two SDKs: `python -m bench.browser`.

Needs what the browser tests need, and uv to fetch the SDK's wheels for Pyodide. Contestants take
turns, and each time is the best of its rounds, since other work on the machine only ever adds.
A chunk's cost is the CPU time of the page's thread.
"""

import asyncio
import gzip
import json
import subprocess
import tempfile
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path

from tests.support.browser import ROOT, Chromium, Tab, allow_cors
from tests.support.server import Response, Server

ROUNDS = 5
CHUNKS = 2000

OURS = "globalThis.ours = await import('/dist/clientagentjs.esm.js'); ours.createAgent().isReady();"
STOCK = """const { loadPyodide } = await import("/node_modules/pyodide/pyodide.mjs");
globalThis.pyodide = await loadPyodide({ indexURL: "/node_modules/pyodide/" });
pyodide.runPython("import asyncio, dataclasses, json");"""
WITH_SDK = f"""{STOCK}
await pyodide.loadPackage(wheels.map((path) => location.origin + path));
pyodide.globals.set("url", url), pyodide.runPython(rivals);"""
NPM = """const { default: OpenAI } = await import("/sdk/openai.js");
const openai = (more) =>
  new OpenAI({ baseURL: url, apiKey: "k", dangerouslyAllowBrowser: true, ...more }).chat;
openai();"""
BOOTS = {"ours": OURS, "stock Pyodide": STOCK, "Pyodide with the SDK": WITH_SDK, "npm SDK": NPM}
WATCHED = """const start = performance.now();
let last = start, stall = 0;
const tick = () => { stall = Math.max(stall, -last + (last = performance.now())); };
const timer = setInterval(tick, 10);
%s
tick(), clearInterval(timer);
return [last - start, stall];"""

RIVALS = """
import json
from openai import AsyncOpenAI

completions = AsyncOpenAI(base_url=url, api_key="k").chat.completions

async def sdk():
    messages = [{"role": "user", "content": "Hi"}]
    stream = await completions.create(model="m", messages=messages, stream=True)
    return len([chunk async for chunk in stream if chunk.choices[0].delta.content])

async def generator(response):
    reader, rest = response.body.getReader(), b""
    while not (read := await reader.read()).done:
        *events, rest = (rest + read.value.to_bytes()).split(b"\\n\\n")
        for event in events:
            if event != b"data: [DONE]":
                yield json.dumps({"text": json.loads(event[6:])["choices"][0]["delta"]["content"]})
"""
STREAMS = """
const encoded = events.map((event) => new TextEncoder().encode(event));
const drip = () => {
  let next = 0;
  const pull = (stream) =>
    (next < encoded.length ? stream.enqueue(encoded[next++]) : stream.close());
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }));
};
const count = async (stream, read = (chunk) => chunk) => {
  let chunks = 0;
  for await (const chunk of stream) if (read(chunk).text) chunks++;
  return chunks;
};
const profile = { provider: "bench", model: "m", apiKey: "k", baseURL: url };
const [bursting, dripping] = [{}, { fetch: drip }]
  .map((more) => ours.createAgent({ profile, ...more }));
const npm = (chat) => async () => count(
  await chat.completions.create({ model: "m", messages: [], stream: true }),
  (chunk) => ({ text: chunk.choices[0].delta.content }),
);
globalThis.contestants = {
  "burst, ours": () => count(bursting.stream("Hi")),
  "burst, Pyodide with the SDK": () => pyodide.globals.get("sdk")(),
  "burst, npm SDK": npm(openai()),
  "drip, ours": () => count(dripping.stream("Hi")),
  "drip, async generator": () => count(pyodide.globals.get("generator")(drip()), JSON.parse),
  "drip, npm SDK": npm(openai({ fetch: async () => drip() })),
};
return Object.keys(contestants);
"""


def events():
    about = {"id": "chatcmpl-" + "x" * 29, "object": "chat.completion.chunk", "created": 1767225600}
    about |= {"model": "gpt-4.1-mini-2025-04-14", "service_tier": "default"}
    about |= {"system_fingerprint": "fp_0123456789"}
    choice = {"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}
    chunk = json.dumps({**about, "choices": [choice]}, separators=(",", ":"))
    return [f"data: {data}\n\n" for data in [*[chunk] * CHUNKS, "[DONE]"]]


@cache
def under_brotli(file):
    measure = "zlib.brotliCompressSync(fs.readFileSync(0)).length"
    return int(subprocess.check_output(["node", "-p", measure], input=file))


def sizes(files):
    raw, zipped = sum(map(len, files)), sum(len(gzip.compress(file)) for file in files)
    brotli = sum(map(under_brotli, files))
    return f"{brotli / 1e6:.2f} MB brotli, {zipped / 1e6:.2f} gzip, {raw / 1e6:.2f} raw"


def download_sdk(folder):
    platform = "--only-binary :all: --python-version 3.14 --platform pyemscripten_2026_0_wasm32"
    wanted = [f"openai=={version('openai')}", "httpx2-jsfetch"]
    command = ["uv", "tool", "run", "pip", "download", "-q", *platform.split(), "-d", folder]
    subprocess.run([*command, *wanted], check=True, capture_output=True)
    # pip reads markers for this machine, and so brings what only sockets need.
    unwanted = ("h11", "httpcore", "truststore")
    return [f"/sdk/{p.name}" for p in Path(folder).iterdir() if not p.name.startswith(unwanted)]


async def timed(tab, script, **names):
    """A script's result, and the CPU seconds that the page's thread spent on it."""
    session = await tab.context.new_cdp_session(tab.page)
    await session.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def now():
        metrics = (await session.send("Performance.getMetrics"))["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    start = await now()
    result = await tab.run(script, **names)
    spent = await now() - start
    await session.detach()
    return result, spent


def bundle_npm_sdk(folder):
    """The `openai` npm package as a page would ship it."""
    options = {"cwd": folder, "check": True, "capture_output": True}
    subprocess.run(["npm", "install", "--prefix", ".", "openai"], **options)
    esbuild = [ROOT / "node_modules/.bin/esbuild", "--bundle", "--minify", "--format=esm"]
    entry = b'export { default } from "openai"'
    subprocess.run([*esbuild, "--outfile=openai.js"], input=entry, **options)


@asynccontextmanager
async def new_page(chromium, folder):
    """A page in a context that has nothing cached."""
    async with Tab(chromium) as tab:
        tab.site.folders["/sdk/"] = folder
        yield await tab.open()


async def boot(page, script, **names):
    """Milliseconds until ready, of CPU and on the clock, and the thread's longest stall."""
    async with page as tab:
        (clock, stall), cpu = await timed(tab, WATCHED % script, **names)
        fetched = [tab.site.content(path) for path in tab.site.requests if "." in path]
        return (cpu * 1000, clock, stall), tuple(filter(None, fetched))


async def streams(page, **names):
    """The microseconds of a chunk, by contestant."""
    async with page as tab:
        script = f"{OURS} {WITH_SDK} {NPM} {STREAMS}"
        costs = {name: [] for name in await tab.run(script, events=events(), **names)}
        for name in [*costs] * 5 * ROUNDS:
            chunks, spent = await timed(tab, f"return contestants[{name!r}]()")
            assert chunks == CHUNKS, name
            costs[name].append(spent / chunks * 1e6)
        return {name: min(spent) for name, spent in costs.items()}


async def main():
    with Chromium() as chromium, Server() as server, tempfile.TemporaryDirectory() as folder:
        body = "".join(events()).encode()
        allow_cors(server).always = Response([body], headers={"content-type": "text/event-stream"})
        names = {"wheels": download_sdk(folder), "url": f"{server.url}/v1", "rivals": RIVALS}
        bundle_npm_sdk(folder)
        times, files = {name: [] for name in BOOTS}, {}
        for name in [*BOOTS] * ROUNDS:
            spent, files[name] = await boot(new_page(chromium, folder), BOOTS[name], **names)
            times[name].append(spent)
        chunks = await streams(new_page(chromium, folder), **names)
    for name in BOOTS:
        cpu, clock, stall = map(min, zip(*times[name], strict=True))
        print(f"{name}: ready in {clock:.0f} ms, {cpu:.0f} ms of CPU, longest stall {stall:.0f} ms")
        print(f"  {sizes(files[name])}", flush=True)
    for name, cost in chunks.items():
        print(f"A chunk, {name}: {cost:.1f} µs")


if __name__ == "__main__":
    asyncio.run(main())
