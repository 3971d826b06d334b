"""Things that a clone may lack. Without them a test skips, but in CI it fails."""

import json
import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT.parent / "shared" / "recordings"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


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


def samples(page, language):
    """The code blocks in that language on a page of the manual."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def need(case):
    if case is None:
        unavailable("The recorded provider replies are not beside this checkout.")
