import os

import pytest
from hypothesis import settings

from clientagent.providers.presets import PRESETS
from tests.support.server import Server
from tests.support.wires import WIRES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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


@pytest.fixture(params=WIRES.values(), ids=WIRES.keys())
def wire(request):
    return request.param
