import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.safety.past_limits import CASES
from tests.support.server import plain
from tests.support.wires import CHAT, run

pytestmark = pytest.mark.native


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    # Each thread's arena would count against the cap, though it is never touched.
    env = {"CLIENTAGENT_HOME": str(tmp_path_factory.mktemp("home")), "MALLOC_ARENA_MAX": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.safety.past_limits"],
        cwd=Path(__file__).parents[2],
        env=os.environ | env,
    )
    return {name: end for line in printed.splitlines() for name, end in json.loads(line).items()}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_in_bounded_memory_and_time(outcomes, name):
    _, expected, words = CASES[name]
    kind, message = outcomes.get(name, ("killed at its cap", ""))
    assert (kind, words in message) == (expected, True), message


async def test_a_reply_as_large_as_a_generated_image_is_read(fake, method):
    text = "x" * 20_000_000
    assert (await run(fake.answer(CHAT.reply(text)).agent(), method)).text == text


async def test_a_reply_nested_up_to_the_limit_is_read(fake):
    extra = json.loads("[" * 255 + "]" * 255)
    reply = await fake.answer(plain(CHAT.plain("Ok") | {"extra": extra})).agent().ask("Hi")
    assert reply.raw["extra"] == extra


async def test_a_large_schema_that_reuses_its_parts_is_accepted(fake):
    def fields(target):
        return {"properties": {name: {"$ref": f"#/$defs/{target}"} for name in "abcde"}}

    definitions = {f"d{n}": fields(f"d{n + 1}") for n in range(40)} | {"d40": {}}
    agent = fake.agent()
    agent.register_tool("t", len, parameters={"$defs": definitions, **fields("d0")})
    assert await agent.run_tool("t", {"a": {"b": {}}}) == 1
