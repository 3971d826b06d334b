"""The manual's Python and shell samples run, and its links lead somewhere.

A page's samples run in order and share their names. Every provider is played by a fake transport.
"""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clientagent import HttpTransport, create_agent
from tests.support.llama import model_path
from tests.support.server import Fake, plain
from tests.support.shared import PAGES, ROOT, samples
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES


def with_samples(language):
    return [pytest.param(page, id=page.name) for page in PAGES if samples(page, language)]


def example_of(schema, root):
    if "$ref" in schema:
        return example_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if schema["type"] == "object":
        return {name: example_of(inner, root) for name, inner in schema["properties"].items()}
    if schema["type"] == "array":
        return [example_of(schema["items"], root)]
    return {"string": "Lima", "integer": 1, "number": 1.5, "boolean": True}[schema["type"]]


def any_provider(seen):
    if seen.method == "GET":
        return plain({"data": [{"id": "a-model"}]})
    ends = {"completions": CHAT, "responses": RESPONSES, "messages": ANTHROPIC}
    wire = ends.get(seen.path.rpartition("/")[2], GEMINI)
    _, typed, schema = wire.system(seen.json).partition("JSON Schema:\n")
    text = json.dumps(example_of(*[json.loads(schema)] * 2)) if typed else "A few words."
    return wire.reply(text)(seen)


@pytest.mark.parametrize("page", with_samples("python"))
async def test_the_python_samples_run(page, monkeypatch, tmp_path):
    fake = Fake()
    fake.always = any_provider
    monkeypatch.setattr(HttpTransport, "send", fake.send)
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    create_agent().save_profile("mine", fake.profile())
    create_agent().set_active_profile("mine")
    names = {"__name__": __name__}
    for sample in samples(page, "python"):
        code = compile(sample, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(running := eval(code, names)):
            await running


@pytest.mark.timeout(300)
def test_the_commands_samples_run(tmp_path):
    """With the small test model, at a temperature at which it does not ramble."""
    script = "\n".join(samples(ROOT / "docs/command.md", "sh"))
    script = script.replace("smollm2", str(model_path()))
    script = re.sub(r"clientagent (ask|chat)", r"\g<0> -t 0 --max-tokens 40", script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Paris" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
