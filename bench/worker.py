"""One client in a process of its own. For each job's number on stdin it prints its CPU seconds."""

import asyncio
import gc
import importlib
import os
import sys
import time

from bench import workload

SECONDS = 0.15
# No client is dropped: closing it would count against a later round, and has hung httpx's pool.
_prepared = []


def prepare(module, job, url):
    settings = dict(job.settings)
    if "tools" in settings:
        count, blocking = settings.pop("tools"), settings.pop("blocking", False)
        settings["functions"] = workload.tools(count, blocking)
    if "turns" in settings:
        settings["history"] = workload.history(settings.pop("turns"))
    _prepared.append(getattr(module, job.call)(f"{url}/{job.reply}", **settings))
    return _prepared[-1]


def check(job, answer):
    if job.call == "typed":
        assert len(answer.records) == workload.RECORDS
    else:
        assert answer == workload.text(job.reply), answer[:200]


async def batch(job, call):
    """Make `at_once` calls side by side, and return how many calls that was."""
    if not job.call.endswith("blocking"):
        many = job.at_once > 1
        answers = (
            await asyncio.gather(*(call() for _ in range(job.at_once))) if many else [await call()]
        )
    elif job.at_once == 1:
        answers = [call()]
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(job.at_once) as pool:
            each = 1 if job.reply == "paced" else 20
            answers = list(pool.map(lambda _: call(), range(job.at_once * each)))
    for answer in answers:
        check(job, answer)
    return len(answers)


async def measure(module, job, url):
    """CPU seconds for each unit, after a warm-up. A session is kept near its stated length."""
    spent = calls = 0
    while spent < SECONDS:
        call = prepare(module, job, url)
        await batch(job, call)
        gc.collect()
        began = time.process_time()
        for _ in range(3 if job.call == "converse" else sys.maxsize):
            calls += await batch(job, call)
            if time.process_time() - began > SECONDS:
                break
        spent += time.process_time() - began
        if job.call == "converse" and calls >= 15:
            break
    return spent / calls / job.units


async def main(name, url, once):
    module = importlib.import_module(f"bench.clients.{name}")
    if once:
        call = module.ask(f"{url}/plain")
        assert await call() == workload.text("plain")
        os._exit(0)
    from bench.jobs import JOBS

    print("ready", flush=True)
    for line in sys.stdin:
        print(await asyncio.wait_for(measure(module, JOBS[int(line)], url), 120), flush=True)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], once=len(sys.argv) > 3))
