"""What holds for any text, any split, any cut and any order of events."""

import asyncio
import json
from contextlib import suppress
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clientagent import AbortController, AgentError, CutOffError, create_agent, run_sync
from tests.support.server import Fake, Response, plain, split, sse
from tests.support.wires import WIRES, run, texts

pytestmark = pytest.mark.native

each_wire = pytest.mark.parametrize("wire", WIRES.values(), ids=WIRES)
words = st.text(st.sampled_from('a é😀\n\r\u2028\x85"\\:{}\0'), max_size=12) | st.text(max_size=12)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(words, values, max_size=2)
calls = st.lists(st.tuples(st.sampled_from(["", "a", "b"]), st.just("f"), objects), max_size=3)
replies = st.fixed_dictionaries({"text": words, "reasoning": words, "calls": calls})


def body_of(events, line_end):
    data = [e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events]
    return "".join(f"data: {each}{line_end}{line_end}" for each in data).encode()


async def first_round(wire, response):
    fake = Fake().answer(response, wire.reply())
    stream = fake.agent(wire).stream("Hi")
    streamed = "".join(await texts(stream))
    step = stream.reply.steps[0]
    return streamed, step.text, step.reasoning, [call.arguments for call in step.tool_calls]


def expected(said):
    return said["text"], said["text"], said["reasoning"], [call[2] for call in said["calls"]]


@each_wire
@given(
    said=replies,
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    rng=st.randoms(use_true_random=True),
)
def test_any_split_of_the_bytes_gives_the_same_reply(wire, said, line_end, rng):
    streamed, whole = body_of(wire.stream(**said), line_end), wire.plain(**said)
    for body in (streamed, json.dumps(whole, ensure_ascii=False).encode()):
        assert run_sync(first_round(wire, Response(split(body, rng, 200)))) == expected(said)


async def check_cut(wire, said, body):
    try:
        assert await first_round(wire, Response([body])) == expected(said)
    except CutOffError as error:
        assert said["text"].startswith(error.text) and not error.steps


@each_wire
@given(said=replies, cuts=st.lists(st.integers(0, 10**6), min_size=3, max_size=3))
def test_a_stream_cut_at_any_byte_gives_an_error_or_the_whole_reply(wire, said, cuts):
    body = body_of(wire.stream(**said), "\n")
    for cut in cuts:
        run_sync(check_cut(wire, said, body[: len(body) - cut % (len(body) + 1)]))


async def test_that_holds_for_every_byte_of_one_stream(wire):
    said = {"text": "é 😀", "reasoning": "Hm", "calls": [("a", "f", {"n": 1}), ("b", "f", {})]}
    body = b"\xef\xbb\xbf: hello\r\nevent: message\r\n" + body_of(wire.stream(**said), "\r\n")
    for length in range(len(body)):
        await check_cut(wire, said, body[:length])


rounds = st.fixed_dictionaries(
    {
        "text": st.sampled_from(["", " ", "One two"]),
        "calls": st.lists(
            st.tuples(
                st.sampled_from(["", "a", "i" * 64]),
                st.sampled_from(["f", "fails", "no.such", "", "aborts"]),
                st.sampled_from([{}, {"n": 1}, '{"n']),
            ),
            max_size=2,
        ),
        "stop": st.sampled_from(["end", "end", "end", "length", "refusal"]),
        "reasoning": st.sampled_from(["", "Hm"]),
        "signature": st.sampled_from(["", "sig"]),
    }
)
turns = st.fixed_dictionaries(
    {
        "wire": st.sampled_from(list(WIRES.values())),
        "method": st.sampled_from(["ask", "stream", "break"]),
        "context": st.sampled_from(["", "More"]),
        "rounds": st.lists(rounds | rounds | st.sampled_from(["error", "cut"]), max_size=3),
    }
)


async def converse(script):
    fake = Fake()
    agent = create_agent(storage_type="memory", transport=fake, max_rounds=3)
    session, history = agent.create_session(), []
    agent.register_tool("f", lambda input: "")
    agent.register_tool("fails", lambda input: 1 / 0)

    @agent.tool
    async def aborts(input):
        controller.abort()
        await asyncio.Event().wait()

    def use(wire):
        agent.set_active_profile(agent.save_profile("p", fake.profile(wire)).id)
        fake.script.clear()
        fake.always = wire.reply("Ok")

    for turn in script:
        wire, controller, sent = turn["wire"], AbortController(), len(fake.requests)
        use(wire)
        mishaps = {"error": plain(wire.error, 400), "cut": sse(wire.unfinished("So"), "cut")}
        fake.answer(
            *(mishaps[r] if isinstance(r, str) else wire.reply(**r) for r in turn["rounds"])
        )
        options = {"signal": controller.signal, "context": turn["context"]}
        with suppress(AgentError):
            if turn["method"] == "break":
                async with session.stream("Hi", **options) as stream:
                    await anext(aiter(stream), None)
                reply = stream.reply
            else:
                reply = await run(session, turn["method"], **options)
            history += ["Hi", reply.text] if reply else []
        for seen in fake.requests[sent:]:
            wire.check(seen.json)
        assert [entry["content"] for entry in session.get_history()] == history
    for wire in WIRES.values():
        use(wire)
        resumed = agent.create_session(saved := session.to_json())
        assert (resumed.to_json(), resumed.usage) == (saved, session.usage)
        assert (await session.ask("Hi")).text == (await resumed.ask("Hi")).text == "Ok"
        assert resumed.get_history() == session.get_history()
        assert wire.said(fake.requests[-1].json) == wire.said(fake.requests[-2].json)
        assert wire.results(fake.requests[-1].json) == wire.results(fake.requests[-2].json)


@given(script=st.lists(turns, min_size=2, max_size=5))
def test_any_sequence_of_turns_leaves_a_history_that_resumes_and_each_wire_accepts(script):
    run_sync(converse(script))


tokens = st.text("abcXYZ019-_.", min_size=1, max_size=8)
names = words.map("id{}.".format)
secrets = st.dictionaries(tokens, tokens, max_size=2)
addresses = st.sampled_from(
    ["https://a.invalid", "http://u:p@[::1]:8/v1/?k=1#f", "HTTPS://É.invalid/é?"]
)
profiles = st.fixed_dictionaries(
    {"provider": st.sampled_from(["OpenAI", "anthropic", "google", "Mine"]), "model": names},
    optional={
        "name": words,
        "provider_type": st.sampled_from([wire.name for wire in WIRES.values()]),
        "api_key": tokens,
        "base_url": addresses,
        "system_prompt": words,
        "temperature": st.floats(0, 2),
        "max_tokens": st.integers(1, 10**6),
        "enabled_mcp_servers": st.lists(names, max_size=2),
        "headers": secrets,
        "extra_body": objects,
        "novelty": values,
    },
)
servers = st.fixed_dictionaries(
    {"url": addresses, "headers": secrets, "enabled": st.booleans()}
) | (
    st.fixed_dictionaries(
        {
            "command": st.sampled_from(["npx", "./é 😀", r"C:\A B\run.cmd"]),
            "args": st.lists(words, max_size=2),
            "env": secrets,
            "enabled": st.just(False),
        }
    )
)


def settings_of(agent):
    return agent.list_profiles(), agent.list_mcp_servers(), agent.get_active_profile()


@given(
    profiles=st.dictionaries(names, profiles, max_size=3),
    servers=st.dictionaries(names, servers, max_size=2),
)
def test_settings_survive_the_file_and_both_kinds_of_export(profiles, servers):
    agent, other = create_agent(storage_type="memory"), create_agent(storage_type="memory")
    for id, profile in profiles.items():
        saved = agent.save_profile(id, profile)
        agent.set_active_profile(id)
        assert agent.load_profile(id) == saved
    for id, server in servers.items():
        assert agent.save_mcp_server(id, server) == agent.load_mcp_server(id)
    before, whole = settings_of(agent), agent.export_profiles(include_secrets=True)
    agent.import_profiles(agent.export_profiles(), replace=True)
    other.import_profiles(whole.encode())
    create_agent(storage_key=(key := uuid4().hex)).import_profiles(whole)
    assert settings_of(agent) == settings_of(other) == before
    assert create_agent(storage_key=key).export_profiles(include_secrets=True) == whole
