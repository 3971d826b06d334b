"""Writers of one settings file, killed at random. No save that returned may be lost.

    python -m stress.kills [KILLS]

Each of eight writers saves its own profile again and again, with a rising number, and reports each
save. After each round of SIGKILL the file must be whole and private, and hold what was reported.
"""

import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from clientagent import create_agent

WRITERS = 8
# Enough that writing the file is a good part of a save.
BALLAST = {"provider": "openai", "model": "m", "api_key": "kept", "system_prompt": "é" * 200_000}


def write(id, reported):
    agent = create_agent()
    for number in itertools.count(reported.value + 1):
        agent.save_profile(id, {"provider": "openai", "model": str(number)})
        reported.value = number


def main(kills="1000"):
    context, rng = multiprocessing.get_context("fork"), random.Random(0)
    reported = {f"writer-{n}": context.Value("q", 0, lock=False) for n in range(WRITERS)}
    writers, drafts = {}, 0

    def start(id):
        writers[id] = context.Process(target=write, args=(id, reported[id]), daemon=True)
        writers[id].start()

    with tempfile.TemporaryDirectory() as home:
        os.environ["CLIENTAGENT_HOME"] = home
        file, agent = Path(home, "clientagentjs.json"), create_agent()
        ballast = agent.save_profile("ballast", BALLAST)
        try:
            for _ in range(int(kills) // WRITERS):
                for id in reported:
                    start(id)
                # All go at once, so that whichever holds the lock is among them.
                time.sleep(rng.uniform(0.02, 0.1))
                for writer in writers.values():
                    writer.kill()
                for writer in writers.values():
                    writer.join()
                    assert writer.exitcode == -9, "A writer failed by itself."
                drafts += Path(f"{file}.new").exists()
                assert agent.load_profile("ballast") == ballast
                for id, number in reported.items():
                    stored = agent.load_profile(id)
                    assert int(stored.model if stored else 0) - number.value in (0, 1), id
                assert {path.stat().st_mode & 0o777 for path in Path(home).iterdir()} == {0o600}
        finally:
            for writer in writers.values():
                writer.kill()
        saves = sum(number.value for number in reported.values())
        print(f"{kills} kills, {drafts} with a draft half saved, {saves} saves, none lost")
        print("Left in the folder:", *sorted(os.listdir(home)))


if __name__ == "__main__":
    main(*sys.argv[1:])
