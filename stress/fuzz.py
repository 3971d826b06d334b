"""Fuzz one parser through the public API, on a fake transport.

    python -m stress.fuzz {sse,codecs,mcp,typed,imports} [SECONDS | FILE...]

Only an `AgentError` may come out. Anything else, or a broken invariant, is a finding: its input is
kept under build/fuzz, once for each place that raised it, and the run goes on. Files are replayed.
"""

import asyncio
import importlib
import logging
import os
import sys
import time
import traceback
import zlib
from pathlib import Path

import atheris

from stress.mutate import HEAD, Mutator

# What a target must never do, whatever its input says.
_OUTSIDE = ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "urllib.Request")


class Escape(BaseException):
    """No `except Exception` hides it."""


def _forbid(event, arguments):
    if event in _OUTSIDE:
        raise Escape(event)


def main(name, *arguments):
    folder = Path("build/fuzz", name)
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    os.environ["CLIENTAGENT_HOME"] = str(folder / "home")
    logging.disable()
    with atheris.instrument_imports(include=["clientagent"], enable_loader_override=False):
        importlib.import_module("clientagent.mcp.toolset")
        importlib.import_module("clientagent.mcp.configs")
        target = importlib.import_module(f"stress.targets.{name}")
    sys.addaudithook(_forbid)
    loop = asyncio.new_event_loop()

    def attempt(data):
        if len(data) >= HEAD:
            loop.run_until_complete(target.run(*data[:HEAD], data[HEAD:]))

    if arguments and not arguments[0].isdigit():
        for file in arguments:
            attempt(Path(file).read_bytes())
        return

    seeds = [bytes(head) + body for head, body in target.seeds()]
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    deadline = time.monotonic() + int(arguments[0] if arguments else 600)
    places, runs = set(), 0

    def test(data):
        nonlocal runs
        runs += 1
        try:
            attempt(data)
        except (Exception, Escape) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if "/clientagent/" in f.filename] or frames
            place = f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
            if place not in places:
                places.add(place)
                file = folder / f"finding-{zlib.crc32(place.encode()):08x}"
                file.write_bytes(data)
                print(f"FINDING {file}: {place}: {str(error)[:200]!a}", flush=True)
        if time.monotonic() > deadline:
            cpu = time.process_time()
            print(f"{name}: {runs} inputs, {cpu:.0f} s of CPU, {len(places)} findings", flush=True)
            os._exit(bool(places))  # libFuzzer's own ending leaves no room for a report.

    flags = ["-max_len=16384", "-len_control=0", "-timeout=60", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], test, custom_mutator=Mutator(seeds))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
