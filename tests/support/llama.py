"""A real llama.cpp server with SmolLM2-135M. `python -m tests.support.llama` fetches the model."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from clientagent.errors import LocalModelError
from clientagent.hosts.native.local import Served
from clientagent.hosts.native.local.cache import fetch
from clientagent.hosts.native.local.names import NAMED
from clientagent.hosts.native.local.server import parameters, start
from tests.support.shared import unavailable

ROOT = Path(__file__).parents[2]
# Not in CLIENTAGENT_HOME, which is new for each test.
CACHE = platformdirs.user_cache_path("clientagent", appauthor=False)
MODEL = "smollm2-135m"


def model_path():
    """The test model's GGUF file, which is downloaded on first use."""
    if not find_spec("xllamacpp"):
        unavailable("The extra 'local' is not installed.")
    try:
        return fetch(NAMED[MODEL], CACHE)
    except LocalModelError as error:
        unavailable(str(error))


@contextmanager
def llama_server():
    """Run the server in a subprocess, and give its `base_url` (ending /v1) and `api_key`."""
    command = [sys.executable, "-m", "tests.support.llama", str(model_path())]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as process:
        try:
            line = process.stdout.readline()
            assert line, "The llama.cpp server did not start."
            yield Served(**json.loads(line))
        finally:
            process.kill()


def _serve(path):
    params = parameters()
    params.model.path = path
    params.chat_template = (ROOT / "tests/local/tools.jinja").read_text(encoding="utf-8")
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    print(json.dumps(asdict(start(params))), flush=True)
    # The pipe closes even if the tests are killed, so no server outlives them.
    sys.stdin.read()


if __name__ == "__main__":
    if sys.argv[1:]:
        _serve(sys.argv[1])
    else:
        print(fetch(NAMED[MODEL], CACHE))
