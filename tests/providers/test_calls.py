"""Tool calls as providers really send them: each runs once, whole, under an id of its own."""

import json
from functools import partial

import pytest

from tests.support.server import plain, sse
from tests.support.wires import ANTHROPIC, CHAT, RESPONSES, run


def recording(agent, *names):
    ran = []

    async def handler(name, input):
        ran.append((name, input))
        return name

    for name in names:
        agent.register_tool(name, partial(handler, name))
    return ran


def part(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    entry = {"index": index, "id": id, "function": function}
    return {key: value for key, value in entry.items() if value is not None}


def two(indexes, ids, names="fg", repeat=False):
    """Two calls one after the other, each in three fragments."""
    return [
        part(index, *((id, name) if repeat or not fragment else (None, None)), fragment)
        for index, id, name, number in zip(indexes, ids, names, "12", strict=True)
        for fragment in ("", '{"n":', number + "}")
    ]


async def calls_run_for(fake, fragments):
    events = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    fake.answer(sse([*events, {"choices": [{"finish_reason": "stop"}]}]), CHAT.reply("Done"))
    agent = fake.agent()
    ran = recording(agent, "f", "g", "get_time")
    reply = await run(agent, "stream")
    assert len({call.id for call in reply.steps[0].tool_calls} - {""}) == len(ran)
    return ran


@pytest.mark.parametrize("indexes", [(0, 1), (None, None), (0, 0), (1, 2), (-1, -1)], ids=str)
@pytest.mark.parametrize("ids", ["ab", "aa", ("", ""), (None, None)], ids=str)
@pytest.mark.parametrize("names", ["fg", "ff"])
@pytest.mark.parametrize("repeat", [False, True], ids=["once", "repeated"])
async def test_calls_are_told_apart_whatever_their_index_and_id(fake, indexes, ids, names, repeat):
    ran = await calls_run_for(fake, two(indexes, ids, names, repeat))
    assert ran == [(names[0], {"n": 1}), (names[1], {"n": 2})]


ONE, BOTH = [("f", {"n": 1})], [("f", {"n": 1}), ("g", {"n": 2})]
ODD = {
    "interleaved": (
        [
            part(0, "a", "f", '{"n"'),
            part(1, "b", "g", '{"n"'),
            part(0, "", "", ":1}"),
            part(1, "", "", ":2}"),
        ],
        BOTH,
    ),
    "interleaved-by-id": (
        [
            part(0, "a", "f", '{"n"'),
            part(0, "b", "g", '{"n"'),
            part(0, "a", "", ":1}"),
            part(0, "b", "", ":2}"),
        ],
        BOTH,
    ),
    "wrong-last-index": ([part(0, "a", "f", '{"n":1'), part(1, arguments="}")], ONE),
    "new-id-each-time": ([part(0, "a", "f", '{"n":'), part(0, "b", arguments="1}")], ONE),
    "new-id-and-name-each-time": ([part(0, "a", "f", '{"n":'), part(0, "b", "f", "1}")], ONE),
    "new-index-each-time": ([part(0, "a", "f", '{"n":'), part(1, "a", "f", "1}")], ONE),
    "name-last": ([part(0, "a", arguments='{"n":1}'), part(0, name="f")], ONE),
    "name-in-pieces": (
        [part(0, "a", "get_"), part(0, name="time"), part(0, arguments="{}")],
        [("get_time", {})],
    ),
    "sent-again-whole": ([part(0, "a", "f", '{"n":1}')] * 2, ONE),
    "sent-again-respaced": ([part(0, "a", "f", '{"n":1}'), part(0, "a", "f", '{"n": 1}')], ONE),
    "placeholder-first": ([part(0, "a", "f", "{}"), part(0, arguments='{"n":1}')], ONE),
    "empty-last": ([part(0, "a", "f", '{"n":1}'), part(1, "", "", "")], ONE),
    "objects": ([part(0, "", "f", {"n": 1}), part(0, "", "g", {"n": 2})], BOTH),
    "twins": ([part(0, "a", "f", '{"n":1}'), part(0, "b", "f", '{"n":1}')], ONE * 2),
    "twins-by-index": ([part(0, "a", "f", '{"n":1}'), part(1, "a", "f", '{"n":1}')], ONE * 2),
    "bare-twins": ([part(0, "a", "f", ""), part(0, "b", "f", "")], [("f", {})] * 2),
    "nested": (
        [part(0, "a", "f", piece) for piece in ('{"n":[', "{}", ",", "{}", "]}")],
        [("f", {"n": [{}, {}]})],
    ),
}


@pytest.mark.parametrize(("fragments", "expected"), ODD.values(), ids=ODD)
async def test_odd_fragments_make_whole_calls(fake, fragments, expected):
    assert await calls_run_for(fake, fragments) == expected


async def test_braces_in_a_long_string_never_start_a_call(fake):
    pieces = ['{"code":"', "\\", '"}', *["{x}"] * 20_000, '\\\\"', "}"]
    fragments = [part(0, "", "f", piece) for piece in [*pieces, "{}"]]
    code = '"}' + "{x}" * 20_000 + "\\"
    assert await calls_run_for(fake, fragments) == [("f", {"code": code}), ("f", {})]


async def test_a_broken_call_does_not_swallow_the_next(fake):
    fragments = [part(0, "a", "f", '{"n":'), part(0, "b", "f", ""), part(0, arguments='{"n":1}')]
    events = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    agent = fake.answer(sse([*events, "[DONE]"]), CHAT.reply("Done")).agent()
    recording(agent, "f")
    reply = await run(agent, "stream")
    assert [result.is_error for result in reply.steps[0].tool_results] == [True, False]


@pytest.mark.parametrize("id", ["", "same", None])
async def test_ids_are_unique_within_a_round_and_across_turns(fake, wire, method, id):
    agent = fake.agent(wire)
    ran, session = recording(agent, "f"), agent.create_session()
    for _ in range(2):
        fake.answer(wire.reply(calls=[(id, "f", {"n": 1}), (id, "f", {"n": 2})]), wire.reply("Ok"))
        await run(session, method)
    assert ran == [("f", {"n": 1}), ("f", {"n": 2})] * 2
    assert wire.results(fake.requests[-1].json) == ["f"] * 4


@pytest.mark.parametrize(
    ("arguments", "input"),
    [
        ("", {}),
        (" ", {}),
        (None, {}),
        ("null", {}),
        ({"n": 1}, {"n": 1}),
        ('{"n": 1}', {"n": 1}),
        (json.dumps('{"n": 1}'), {"n": 1}),
        ('{"s": "\\ud83d"}', {"s": "\ufffd"}),
    ],
)
async def test_arguments_come_in_many_forms(fake, wire, method, arguments, input):
    payload = json.dumps(wire.plain(calls=[("c1", "f", "MARK")]))
    fake.answer(plain(payload.replace('"MARK"', json.dumps(arguments)).encode()), wire.reply("Ok"))
    agent = fake.agent(wire)
    ran = recording(agent, "f")
    await run(agent, method)
    assert ran == [("f", input)]


@pytest.mark.parametrize(
    "arguments",
    [
        '{"n": 1',
        "{'n': 1}",
        "[1]",
        "7",
        '{"n": NaN}',
        '{"n": 1e999}',
        '{"n":' * 200 + "1" + "}" * 200,
    ],
    ids=range(7),
)
async def test_unreadable_arguments_become_an_error_result(fake, wire, method, arguments):
    calls = [("c1", "f", arguments), ("c2", "g", {})]
    agent = fake.answer(wire.reply(calls=calls), wire.reply("Ok")).agent(wire)
    ran = recording(agent, "f", "g")
    await run(agent, method)
    assert ran == [("g", {})]
    bad, good = wire.results(fake.requests[1].json)
    assert "arguments" in bad and good == "g"


@pytest.mark.parametrize("wire", [CHAT, ANTHROPIC], ids=["chat", "anthropic"])
async def test_calls_run_although_the_finish_reason_is_stop(fake, wire):
    payload = json.dumps(wire.plain(calls=[("c1", "f", {})]))
    payload = payload.replace('reason": "tool_calls', 'reason": "stop')
    payload = payload.replace('reason": "tool_use', 'reason": "end_turn')
    agent = fake.answer(plain(payload.encode()), wire.reply("Ok")).agent(wire)
    ran = recording(agent, "f")
    await agent.ask("Hi")
    assert ran == [("f", {})]


@pytest.mark.parametrize("arguments", ['{"path": "/ho', "", {"path": "/"}], ids=str)
async def test_a_call_cut_by_the_token_limit_never_runs(fake, wire, method, arguments):
    fake.answer(wire.reply(calls=[("c1", "f", arguments)], stop="length"), wire.reply("Ok"))
    agent = fake.agent(wire)
    ran, session = recording(agent, "f"), agent.create_session()
    assert (await run(session, method)).stop_reason == "length"
    assert (await run(session, method)).text == "Ok"
    assert ran == []


@pytest.mark.parametrize("details", [None, {"reason": "max_tokens"}], ids=str)
async def test_a_call_in_an_incomplete_response_never_runs(fake, details):
    payload = RESPONSES.plain(calls=[("c1", "f", "")], stop="length")
    payload["output"][0]["status"] = "incomplete"
    fake.answer(plain(payload | {"incomplete_details": details}), RESPONSES.reply("Ok"))
    agent = fake.agent(RESPONSES)
    ran = recording(agent, "f")
    await agent.ask("Hi")
    assert ran == []


NAMES = ["files.read", "files_read", "files/read", "météo", "9lives", "a" * 70, "a" * 200, "a b"]


async def test_any_name_is_offered_in_a_form_that_maps_back(fake, wire, method):
    def call_them_all(seen):
        calls = [(f"c{i}", name, {}) for i, name in enumerate(wire.tools(seen.json))]
        return wire.reply(calls=calls)(seen)

    agent = fake.answer(call_them_all, wire.reply("Ok")).agent(wire)
    ran = recording(agent, *NAMES)
    reply = await run(agent, method)
    assert [name for name, _ in ran] == [call.name for call in reply.steps[0].tool_calls] == NAMES
    assert "files_read" in wire.tools(fake.requests[0].json)
