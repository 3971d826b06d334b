"""The official conformance suite, through the public API."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.mcp.servers import HERE, PACKAGES, node


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("revision", "count"), [("2026-07-28", 32), ("2025-11-25", 18)])
def test_every_required_scenario_passes(revision, count, tmp_path):
    driver = shlex.join([sys.executable, str(HERE / "driver.py")])
    options = ["--command", driver, "--requirements", revision, "--timeout", "240000"]
    suite = [*node("conformance", least=22), "client", *options]
    done = subprocess.run(suite, cwd=tmp_path, capture_output=True, text=True)

    listing = (PACKAGES / "conformance" / "requirements" / f"{revision}.yaml").read_text()
    required = re.findall(r"  - (\S+)", listing.partition("\nclient:")[2].partition("\n\n")[0])
    passed = re.findall(r"^✓ (\S+): \d+ passed, 0 failed$", done.stdout, re.MULTILINE)
    assert len(required) == count
    assert set(required) - set(passed) == set(), done.stdout[-4000:]
    assert done.returncode == 0
