import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.llama import model_path


@pytest.fixture(scope="session")
def model():
    return model_path()


@pytest.fixture
def spawn(tmp_path):
    """Start a Python program with `serve` imported, its own cache and no way to the real Hub."""

    def start(code, *arguments, **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"CLIENTAGENT_HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf")}
        env |= {"CLIENTAGENT_LOCAL_THREADS": "1", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        if "HF_ENDPOINT" not in variables:
            env["HF_HUB_OFFLINE"] = "1"
        code = f"import os, sys\nfrom clientagent.hosts.native.local import serve\n{code}"
        command = [sys.executable, "-c", code, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=env | variables, **pipes))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture
def run(spawn):
    """Run such a program to a clean end, and give its stdout and stderr."""

    def finish(*arguments, **variables):
        process = spawn(*arguments, **variables)
        out, err = process.communicate(timeout=60)
        assert process.returncode == 0, err
        return out, err

    return finish
