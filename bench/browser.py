"""What a page pays, beside a stock Pyodide and the OpenAI SDK: `python -m bench.browser`.

Needs what the browser tests need, and uv to fetch the SDK's wheels for Pyodide. Contestants take
turns, and each time is the best of its rounds, since other work on the machine only ever adds.
A chunk's cost is the CPU time of the page's thread.
"""

import asyncio
import gzip
import json
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.browser import ROOT, Chromium, Tab, allow_cors, built
from tests.support.server import Response, Server

ROUNDS = 5
CHUNKS = 2000

OURS = "globalThis.ours = await import('/dist/clientagentjs.esm.js'); ours.createAgent().isReady();"
STOCK = """const { loadPyodide } = await import("/node_modules/pyodide/pyodide.mjs");
globalThis.pyodide = await loadPyodide({ indexURL: "/node_modules/pyodide/" });
pyodide.runPython("import asyncio, dataclasses, json");"""

RIVALS = """
import json
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=url, api_key="k")

async def sdk():
    messages = [{"role": "user", "content": "Hi"}]
    stream = await client.chat.completions.create(model="m", messages=messages, stream=True)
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
globalThis.contestants = {
  "burst ours": () => count(bursting.stream("Hi")),
  "burst rival": () => pyodide.globals.get("sdk")(),
  "drip ours": () => count(dripping.stream("Hi")),
  "drip rival": () => count(pyodide.globals.get("generator")(drip()), JSON.parse),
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


def sizes(files):
    measure = "zlib.brotliCompressSync(fs.readFileSync(process.argv[1])).length"
    raw = sum(file.stat().st_size for file in files)
    zipped = sum(len(gzip.compress(file.read_bytes())) for file in files)
    brotli = sum(int(subprocess.check_output(["node", "-p", measure, file])) for file in files)
    return f"{brotli / 1e6:.2f} MB brotli, {zipped / 1e6:.2f} gzip, {raw / 1e6:.2f} raw"


def download_sdk(folder):
    platform = "--only-binary :all: --python-version 3.14 --platform pyemscripten_2026_0_wasm32"
    wanted = [f"openai=={version('openai')}", "httpx2-jsfetch"]
    command = ["uv", "tool", "run", "pip", "download", "-q", *platform.split(), "-d", folder]
    subprocess.run([*command, *wanted], check=True, capture_output=True)
    # pip reads markers for this machine, and so brings what only sockets need.
    unwanted = ("h11", "httpcore", "truststore")
    return [f"/sdk/{p.name}" for p in Path(folder).iterdir() if not p.name.startswith(unwanted)]


async def timed(tab, script):
    """A script's result, and the CPU seconds that the page's thread spent on it."""
    session = await tab.context.new_cdp_session(tab.page)
    await session.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def now():
        metrics = (await session.send("Performance.getMetrics"))["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    start = await now()
    result = await tab.run(script)
    spent = await now() - start
    await session.detach()
    return result, spent


async def boot(chromium, script):
    """Milliseconds until ready, of CPU and on the clock, in a context that has nothing cached."""
    async with Tab(chromium) as tab:
        await tab.open()
        script = f"const start = performance.now(); {script} return performance.now() - start;"
        clock, cpu = await timed(tab, script)
        return cpu * 1000, clock


async def streams(chromium):
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        body = "".join(events()).encode()
        allow_cors(server).always = Response([body], headers={"content-type": "text/event-stream"})
        async with Tab(chromium) as tab:
            tab.site.folders["/sdk/"] = folder
            await tab.open()
            names = await tab.run(
                f"""{OURS} {STOCK}
                await pyodide.loadPackage(wheels.map((path) => location.origin + path));
                pyodide.globals.set("url", url), pyodide.runPython(rivals); {STREAMS}""",
                wheels=download_sdk(folder),
                url=f"{server.url}/v1",
                rivals=RIVALS,
                events=events(),
            )
            costs = {name: [] for name in names}
            for name in names * 2 * ROUNDS:
                chunks, spent = await timed(tab, f"return contestants[{name!r}]()")
                assert chunks == CHUNKS, name
                costs[name].append(spent / chunks * 1e6)
            return {name: min(spent) for name, spent in costs.items()}


async def main():
    with Chromium() as chromium:
        boots = [await boot(chromium, script) for script in (OURS, STOCK) * ROUNDS]
        for index, kind in enumerate(("CPU", "clock")):
            ours, stock = (min(times[index] for times in boots[side::2]) for side in (0, 1))
            print(
                f"Ready, {kind}: {ours:.0f} ms, stock {stock:.0f} ms, {stock / ours:.2f}x as fast"
            )
        best = await streams(chromium)
    for kind, rival in (("burst", "the OpenAI SDK"), ("drip", "a per-chunk async generator")):
        ours, theirs = best[f"{kind} ours"], best[f"{kind} rival"]
        print(f"A chunk, {kind}: {ours:.1f} µs, {rival} {theirs:.1f} µs, ratio {ours / theirs:.2f}")
    runtime = [file for file in (built() / "runtime").iterdir() if file.suffix not in ("", ".txt")]
    print("Download:", sizes([built() / "clientagentjs.esm.js", *runtime]))
    names = "pyodide.mjs pyodide.asm.mjs pyodide.asm.wasm python_stdlib.zip pyodide-lock.json"
    print("Stock:", sizes([ROOT / "node_modules/pyodide" / name for name in names.split()]))


if __name__ == "__main__":
    asyncio.run(main())
