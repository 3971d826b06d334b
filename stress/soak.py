"""Many calls at once on loopback, one in five of them ending badly, each checked by its caller.

    python -m stress.soak [WAVES]

A wave is 10,000 calls, from 1,000 tasks and 16 threads. It opens with 1,000 streams that the
provider holds until all are open. After each wave the process is measured, and must not grow.
"""

import asyncio
import ctypes
import gc
import random
import resource
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil

import clientagent
from clientagent import AbortController, AgentError, create_agent
from stress.provider import AT_ONCE, WIRES, answer_to

WAVE, BLOCKING, THREADS = 10_000, 2_000, 16
GOOD = ("whole", "whole", "whole", "tool")
BAD = {
    "refused": clientagent.ProviderError,
    "broken": clientagent.ProviderError,
    "dropped": clientagent.NetworkError,
    "cut": clientagent.CutOffError,
    "short": clientagent.CutOffError,
    "aborted": clientagent.AbortError,
    "cancelled": TimeoutError,
    "left": type(None),
}


class Call:
    """One call, with what it has been given so far."""

    def __init__(self, agents, number, fate=None, blocking=False):
        rng = random.Random(number)
        # With the crowd, which all ends well, this makes one in five.
        bad = rng.random() < WAVE / 5 / (WAVE - AT_ONCE)
        self.fate = fate or rng.choice(list(BAD) if bad else GOOD)
        if blocking and self.fate == "cancelled":
            self.fate = "aborted"
        self.streamed = self.fate in ("crowded", "left") or rng.random() < 0.6
        self.number, self.prompt, self.pieces = number, f"{number} {self.fate}", []
        self.controller = AbortController()
        self.patience = rng.random() / 10
        agent = rng.choice(agents)
        self.asker = agent.create_session() if rng.random() < 0.3 else agent

    async def run(self):
        signal = self.controller.signal
        if self.fate == "aborted":
            asyncio.get_running_loop().call_later(self.patience, self.controller.abort)
        async with asyncio.timeout(self.patience if self.fate == "cancelled" else None):
            if not self.streamed:
                return await self.asker.ask(self.prompt, signal=signal)
            async for chunk in (stream := self.asker.stream(self.prompt, signal=signal)):
                self.pieces.append(chunk.text)
                if self.fate == "left":
                    break
            return stream.reply

    def run_blocking(self):
        signal = self.controller.signal
        if self.fate == "aborted":
            threading.Timer(self.patience, self.controller.abort).start()
        if not self.streamed:
            return self.asker.ask_sync(self.prompt, signal=signal)
        for chunk in (stream := self.asker.stream(self.prompt, signal=signal)):
            self.pieces.append(chunk.text)
            if self.fate == "left":
                break
        return stream.reply

    def check(self, outcome):
        about, answer = (self.prompt, self.streamed, outcome), answer_to(self.number)
        read, history = "".join(self.pieces), []
        if self.fate in BAD:
            assert isinstance(outcome, BAD[self.fate]), about
            assert answer.startswith(read) and answer.startswith(getattr(outcome, "text", "")), (
                about
            )
            if isinstance(outcome, clientagent.ProviderError):
                assert f"Failure {self.number}." in str(outcome), about
        else:
            assert isinstance(outcome, clientagent.Reply) and outcome.text == answer, about
            assert read == (answer if self.streamed else ""), about
            history = [self.prompt, answer]
        if isinstance(self.asker, clientagent.Session):
            assert [entry["content"] for entry in self.asker.get_history()] == history, about
        return self.fate


def look_up(number: int) -> str:
    return answer_to(number)


async def wave(agents, first, threads):
    loop = asyncio.get_running_loop()
    numbers = iter(range(first + AT_ONCE, first + WAVE - BLOCKING))

    async def checked(call):
        try:
            return call.check(await call.run())
        except (AgentError, TimeoutError) as error:
            return call.check(error)

    def checked_blocking(number):
        call = Call(agents, number, blocking=True)
        try:
            return call.check(call.run_blocking())
        except AgentError as error:
            return call.check(error)

    async def task(index):
        fates = [await checked(Call(agents, first + index, "crowded"))]
        return fates + [await checked(Call(agents, number)) for number in numbers]

    blocking = range(first + WAVE - BLOCKING, first + WAVE)
    from_threads = [loop.run_in_executor(threads, checked_blocking, n) for n in blocking]
    from_tasks = await asyncio.gather(*map(task, range(AT_ONCE)))
    return Counter([*await asyncio.gather(*from_threads), *(f for fs in from_tasks for f in fs)])


def measure():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # glibc keeps what was freed, and more with each new thread.
    process, everything = psutil.Process(), gc.get_objects()
    return {
        "MiB": process.memory_info().rss >> 20,
        "blocks": sys.getallocatedblocks(),
        "descriptors": process.num_fds(),
        "tasks": sum(isinstance(thing, asyncio.Task) and not thing.done() for thing in everything),
        "threads": threading.active_count(),
    }


async def soak(port, waves):
    events, lock = Counter(), threading.Lock()

    def count(event):
        with lock:
            events[event.type] += 1

    agents = []
    for name in WIRES:
        url = f"http://127.0.0.1:{port}/{name}"
        profile = {"provider": "soak", "provider_type": name, "model": "m", "base_url": url}
        agents.append(create_agent(profile, storage_type="memory", on_event=count, timeout=120))
        agents[-1].tool(look_up)
    fates, samples, before = Counter(), [], measure()
    threads = ThreadPoolExecutor(THREADS)
    try:
        for index in range(waves):
            fates += await wave(agents, index * WAVE, threads)
            await asyncio.sleep(0.5)
            samples.append(measure())
            print(f"{fates.total():7} calls: {samples[-1]}", flush=True)
    finally:
        threads.shutdown(cancel_futures=True)
    for agent in agents:
        await agent.aclose()
    await asyncio.sleep(11)  # Idle worker threads stay for ten seconds.
    after = measure()
    print(f"Before: {before}\nClosed: {after}\n{dict(fates)}\n{dict(events)}")
    print(f"{time.process_time():.0f} s of CPU")

    assert (
        events["request:start"] == events["request:end"] + events["request:error"] == waves * WAVE
    )
    # The pools of connections and workers swing with the load.
    early, late = samples[: waves // 2 + 1], samples[waves // 2 :]
    for name, slack in {"MiB": 1.1, "blocks": 1.1, "descriptors": 1.2, "tasks": 1}.items():
        assert min(s[name] for s in late[-2:]) <= slack * max(s[name] for s in early), name
    # What stays is the loop of blocking calls: its thread, its selector and its pair of sockets.
    assert after["threads"] <= before["threads"] + 1 and after["tasks"] == before["tasks"]
    assert after["descriptors"] <= before["descriptors"] + 3


def main(waves="10"):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    command = [sys.executable, "-m", "stress.provider"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as provider:
        asyncio.run(soak(int(provider.stdout.readline()), int(waves)))


if __name__ == "__main__":
    main(*sys.argv[1:])
