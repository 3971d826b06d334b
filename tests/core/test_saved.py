"""Saved sessions, and the token budget."""

import json
import random

import pytest

from clientagent import AgentError, Attachment, InputError, ToolOutput
from tests.support.server import KEY, Fake
from tests.support.wires import ANTHROPIC, CHAT, WIRES, run

PNG = b"\x89PNG\r\n\x1a\n pixels"
# Users have sessions stored like this, so it must always open.
VERSION_1 = """{"version":1,"instructions":"Be brief.","usage":{"input_tokens":20,
"output_tokens":10,"cached_tokens":null,"cache_write_tokens":null,"reasoning_tokens":2,"cost":0.5},
"messages":[{"role":"user","issuer":"","parts":[{"type":"text","text":"Hi é","state":null},
{"type":"attachment","media_type":"text/plain","data":"bm90ZQ==","url":"","name":"a.txt"}]},
{"role":"assistant","issuer":"x","parts":[{"type":"reasoning","text":"Hm","state":{"signature":"S"}},
{"type":"opaque","state":{"a":1}},{"type":"tool_call","id":"c1","name":"look","arguments":{},
"problem":null,"state":null,"server":""}]},{"role":"tool","issuer":"x","parts":[{"type":
"tool_result","call_id":"c1","name":"look","content":"A cat","is_error":false,"attachments":[]}]},
{"role":"assistant","issuer":"x","parts":[{"type":"text","text":"A cat.","state":null}]}]}"""


async def talked(fake, wire):
    calls = [("c1", "look", {})]
    fake.answer(wire.reply("", calls, reasoning="Hm", signature="SIGNED"), wire.reply("A cat."))
    agent = fake.agent(wire)
    agent.register_tool("look", lambda: ToolOutput("Cat", (Attachment("audio/ogg", b"OggS"),)))
    session = agent.create_session(instructions="Be brief.")
    await session.ask("Look 😀", attachments=[PNG])
    return agent, session


async def test_a_resumed_session_sends_what_the_first_would(fake, wire):
    agent, session = await talked(fake, wire)
    resumed = agent.create_session(session.to_json())
    assert (resumed.to_json(), resumed.usage) == (session.to_json(), session.usage)
    fake.always = wire.reply("Ok")
    await session.ask("More")
    await resumed.ask("More")
    assert fake.requests[-1].body == fake.requests[-2].body
    assert b"SIGNED" in fake.requests[-1].body


@pytest.mark.parametrize("other", WIRES.values(), ids=WIRES.keys())
async def test_it_can_go_to_another_provider(fake, wire, other):
    _, session = await talked(fake, wire)
    there = Fake().answer(other.reply("Ok"))
    resumed = there.agent(other, {"model": "other"}).create_session(session.to_json())
    await resumed.ask("More")
    assert b"SIGNED" not in there.requests[0].body
    assert [entry["content"] for entry in resumed.get_history()] == [
        "Look 😀",
        "A cat.",
        "More",
        "Ok",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1,
        "\ufeff" + VERSION_1.replace("\n", "\r\n"),
        VERSION_1.encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        json.loads(VERSION_1),
    ],
    ids=["clean", "windows", "bytes", "utf-16", "parsed"],
)
def test_version_1_opens_whole(fake, saved):
    assert json.loads(fake.agent().create_session(saved).to_json()) == json.loads(VERSION_1)


async def test_a_key_is_never_saved_even_if_it_was_said(fake):
    session = fake.answer(CHAT.reply(f"You sent {KEY}")).agent().create_session()
    await session.ask(f"Is {KEY} right?", attachments=[f"API_KEY={KEY}".encode()])
    assert KEY not in session.to_json()
    await fake.answer(CHAT.reply("Ok")).agent().create_session(session.to_json()).ask("Hi")
    assert KEY.encode() not in fake.requests[1].body


async def test_thinking_signed_over_a_hidden_key_is_not_sent(fake):
    fake.always = ANTHROPIC.reply("Ok", reasoning="Hm", signature="SIGNED")
    agent = fake.agent(ANTHROPIC)
    session = agent.create_session()
    await session.ask(f"Is {KEY} right?")
    await agent.create_session(session.to_json()).ask("Hi")
    assert b"SIGNED" not in fake.requests[1].body


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (VERSION_1[:-40], "damaged"),
        ("{}", "lacks 'version'"),
        (VERSION_1.replace('"version":1', '"version":2'), "Upgrade"),
        (VERSION_1.replace('"call_id":"c1"', '"call_id":"c2"'), "message 3 is out of order"),
        (VERSION_1.replace('"text":"Hm"', '"text":5'), "text is of type int"),
        (5, "of type int"),
        (VERSION_1.replace('"version":1', '"version":"1"'), "version is of type str"),
        (VERSION_1.replace('"user"', '"User"'), "role 'User' is none of user,"),
    ],
    ids=range(8),
)
def test_a_damaged_session_is_refused(fake, saved, words):
    with pytest.raises(InputError, match=words):
        fake.agent().create_session(saved)


async def test_any_damage_gives_our_error_or_a_session_that_can_be_sent(fake, wire):
    def damaged(value):
        if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
            return rng.choice([None, 5, "", "user", [], {}, [[]], {"type": "text"}, True])
        place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = damaged(value[place])
        return value

    rng, fake.always, refused = random.Random(1), wire.reply("Ok"), 0
    for _ in range(150):
        try:
            await fake.agent(wire).create_session(damaged(json.loads(VERSION_1)) or {}).ask("Hi")
        except AgentError:
            refused += 1
    assert 50 < refused < 150


async def test_a_budget_leaves_out_the_oldest_whole_turns(fake, wire, method):
    events = []
    agent = fake.agent(wire, on_event=events.append)
    agent.register_tool("look", lambda: "word " * 70)
    session = agent.create_session(token_budget=330)
    for turn in range(5):
        fake.answer(wire.reply(calls=[(f"c{turn}", "look", {})]), wire.reply("Ok"))
        await run(session, method, f"Turn {turn}")
    asked = [text for kind, text in wire.said(fake.requests[-1].json) if kind == "user"]
    assert asked == ["Turn 2", "Turn 3", "Turn 4"]
    assert [e.payload["turns"] for e in events if e.type == "session:trimmed"] == [1, 2]
    assert len(session.get_history()) == 10 and "Turn 0" in session.to_json()


async def test_thinking_signed_over_a_longer_history_is_not_sent(fake):
    fake.always = ANTHROPIC.reply("word " * 70, reasoning="Hm", signature="SIGNED")
    session = fake.agent(ANTHROPIC).create_session(token_budget=150)
    for _ in range(3):
        await session.ask("Hi")
    assert [b"SIGNED" in seen.body for seen in fake.requests] == [False, True, False]
