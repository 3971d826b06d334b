"""A real Ollama, on a port and in a folder of its own, with the test model."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from clientagent import create_agent
from tests.support.shared import unavailable


@pytest.fixture(scope="module")
def ollama(model, tmp_path_factory):
    if not (program := shutil.which("ollama")):
        unavailable("Ollama is not installed.")
    folder = tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    own = {"HOME": folder, "OLLAMA_MODELS": folder, "OLLAMA_HOST": f"127.0.0.1:{port}"}
    options = {"env": {"PATH": os.environ["PATH"], "OLLAMA_NO_CLOUD": "1", **own}, "cwd": folder}
    (folder / "Modelfile").write_text(f'FROM "{model}"\nPARAMETER num_thread 1\n')
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve"], **options, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            subprocess.run([program, "create", "smol:tiny"], check=True, **options, **quiet)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


async def test_its_model_is_found_and_answers(ollama):
    agent = create_agent()
    [found] = await agent.find_local_models([f"{ollama}/v1"])
    assert found.model == "smol:tiny"
    assert (await agent.check(found)).ok
    yes_or_no = {"enum": ["yes", "no"]}
    assert (await agent.ask("Is ice cold?", profile=found, output=yes_or_no)).output in (
        "yes",
        "no",
    )


@pytest.mark.parametrize(
    ("path", "name", "cause", "ending"),
    [("/v1", "smol", "unknown_model", "smol:tiny"), ("/api", "smol:tiny", "not_an_api", "{}/v1")],
)
async def test_the_doctor_says_what_to_change(ollama, path, name, cause, ending):
    profile = {"provider": "ollama", "base_url": ollama + path, "model": name}
    found = await create_agent(profile).check()
    assert found.cause == cause and ending.format(ollama) in str(found)
