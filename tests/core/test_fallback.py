"""Going over to another profile."""

import pytest

from clientagent import AgentError, NoProfileError, OutageError
from tests.support.server import KEY, Response, plain, sse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, WIRES, run

DOWN = plain({"error": "Down"}, 503)
CALL = [("c1", "look", {})]


def spare(fake, wire=CHAT, id="spare"):
    return fake.profile(wire, id=id, api_key="spare-key", base_url=f"https://{id}.invalid/v1")


@pytest.mark.parametrize("failure", [DOWN, plain({"error": "Slow"}, 429), Response(end="drop")])
async def test_profiles_are_tried_in_order_each_with_its_own_key(fake, wire, method, failure):
    events, spares = [], [spare(fake, id="second"), spare(fake, wire, "third")]
    fake.answer(failure, failure, wire.reply("Ok"))
    agent = fake.agent(max_retries=0, fallback=spares, on_event=events.append)
    assert (await run(agent, method)).text == "Ok"
    assert [KEY in str(seen.headers) for seen in fake.requests] == [True, False, False]
    told = [(e.type, e.payload.get("to")) for e in events if e.type != "token"]
    assert told[1:] == [
        ("request:fallback", "second"),
        ("request:fallback", "third"),
        ("request:end", None),
    ]


@pytest.mark.parametrize("other", WIRES.values(), ids=WIRES.keys())
async def test_no_tool_runs_twice(fake, wire, other):
    ran = []
    fake.answer(wire.reply("", CALL, reasoning="Hm", signature="SIGNED"), DOWN, other.reply("Ok"))
    agent = fake.agent(wire, max_retries=0, fallback=[spare(fake, other)])
    agent.register_tool("look", lambda: ran.append(1) or "Seen")
    assert (await agent.ask("Hi")).text == "Ok"
    last = fake.requests[-1]
    assert (ran, other.results(last.json)) == ([1], ["Seen"])
    assert b"SIGNED" not in last.body
    assert (b"skip_thought_signature_validator" in last.body) == (other is GEMINI)


@pytest.mark.parametrize(
    "script",
    [
        [sse(CHAT.unfinished("Half a"), end="cut")],
        [CHAT.reply("Looking.", CALL), DOWN],
        [plain({"error": "Bad key"}, 401)],
        [plain({"error": {"code": "insufficient_quota"}}, 429)],
    ],
)
async def test_not_after_text_and_not_for_other_faults(fake, script):
    agent = fake.answer(*script).agent(max_retries=0, fallback=[spare(fake)])
    agent.register_tool("look", lambda: 1)
    with pytest.raises(AgentError):
        await run(agent, "stream")
    assert len(fake.requests) == len(script)


async def test_the_user_names_them_in_the_profile_and_unfit_ones_are_passed_over(fake):
    agent = fake.answer(DOWN, DOWN).agent(
        CHAT, {"fallback": ["gone", "deaf", "last"]}, max_retries=0
    )
    agent.save_profile("deaf", spare(fake, ANTHROPIC, "deaf"))
    agent.save_profile("last", spare(fake, GEMINI, "last"))
    with pytest.raises(OutageError):
        await agent.ask("Hi", attachments=[b"RIFF\0\0\0\0WAVE"])
    assert [seen.path.split("/")[2] for seen in fake.requests] == ["fake.invalid", "last.invalid"]


def test_a_mistyped_fallback_shows_at_once(fake):
    with pytest.raises(NoProfileError, match="wrok"):
        fake.agent(fallback=["wrok"])


async def test_encrypted_reasoning_does_not_go_to_another_account(fake):
    signed = RESPONSES.reply(calls=[("c1", "look", {})], signature="SEALED")
    fake.answer(signed, plain({"error": "Slow down"}, 429), RESPONSES.reply("Ok"))
    spare = fake.profile(RESPONSES, api_key="another-account")
    agent = fake.agent(RESPONSES, fallback=[spare], max_retries=0)
    agent.register_tool("look", lambda: 1)
    await agent.ask("Hi")
    assert [b"SEALED" in seen.body for seen in fake.requests] == [False, True, False]
