import os
import re
import sys
from importlib.util import find_spec

import pytest

from clientagent.providers.presets import PRESETS
from tests.support.server import Fake, Server
from tests.support.wires import WIRES

IN_PYODIDE = sys.platform == "emscripten"

if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=60, database=None
    )
    settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "native: needs sockets, threads, files, processes or a package that a page lacks"
    )


def pytest_ignore_collect(collection_path):
    """A module that is native as a whole may import what Pyodide does not have."""
    if IN_PYODIDE and collection_path.suffix == ".py":
        marked = re.search(rb"\npytestmark = .*mark.native", collection_path.read_bytes())
        return bool(marked) or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "server" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.native)
    if IN_PYODIDE:
        items[:] = [item for item in items if not item.get_closest_marker("native")]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's settings or keys."""
    monkeypatch.setenv("CLIENTAGENT_HOME", str(tmp_path / "home"))
    for name in {preset.key_variable for preset in PRESETS.values()} & os.environ.keys():
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def fake():
    return Fake()


@pytest.fixture(params=WIRES.values(), ids=WIRES.keys())
def wire(request):
    return request.param


@pytest.fixture(params=["ask", "stream"])
def method(request):
    """An async way to ask, for `wires.run`."""
    return request.param


@pytest.fixture(
    params=[
        "ask",
        "stream",
        pytest.param("ask_sync", marks=pytest.mark.native),
        pytest.param("stream_sync", marks=pytest.mark.native),
    ]
)
def any_method(request):
    """Each way to ask, async and blocking, for `wires.run`."""
    return request.param
