"""Things that a clone may lack. Without them a test skips, but in CI it fails."""

import json
import os
from pathlib import Path

import pytest

RECORDINGS = Path(__file__).parents[3] / "shared" / "recordings"


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def recorded(*names):
    """The cases of those files as parameters, or one `None` if they are missing."""
    if not RECORDINGS.is_dir():
        return [None]
    lines = [line for name in names for line in (RECORDINGS / name).read_bytes().splitlines()]
    return [pytest.param(case, id=case["id"]) for case in map(json.loads, lines)]


def need(case):
    if case is None:
        unavailable("The recorded provider replies are not beside this checkout.")
