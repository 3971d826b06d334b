"""Registering tools, running them, and what the model is told."""

import asyncio
import contextvars
import datetime
import enum
import json
import threading
from dataclasses import dataclass
from decimal import Decimal

import pytest

from clientagent import AbortController, AgentError, InputError, MaxRoundsError, ToolError
from tests.support.server import plain
from tests.support.wires import CHAT, run

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def test_tools_are_registered_listed_run_and_removed(fake):
    agent = fake.agent()
    agent.register_tool("b", lambda input: "old")
    agent.register_tool(" b ", lambda input: input)

    @agent.tool
    async def a():
        return 7

    assert agent.list_tools() == ["a", "b"]
    assert (await agent.run_tool("a", {}), await a()) == (7, 7)
    assert await agent.run_tool("b", {"x": [1]}) == {"x": [1]}
    agent.unregister_tool("b")
    agent.unregister_tool("b")
    with pytest.raises(ToolError, match="not found: b"):
        await agent.run_tool("b", {})
    with pytest.raises(ToolError, match="one dict"):
        await agent.run_tool("a", [1])


@pytest.mark.parametrize(
    ("name", "handler", "parameters"),
    [
        (" ", print, {}),
        (None, print, {}),
        ("f", "print", {}),
        ("f", print, "object"),
        ("f", print, {"type": "array"}),
        ("f", print, {"properties": {"a": {"type": "text"}}}),
        ("f", print, {"properties": {"a": {"$ref": "#/$defs/missing"}}}),
        ("f", print, {"properties": {"a": {"type": int}}}),
        ("f", print, {"properties": ["a"]}),
    ],
)
def test_an_unusable_tool_is_refused_when_it_is_registered(fake, name, handler, parameters):
    agent = fake.agent()
    with pytest.raises(InputError):
        agent.register_tool(name, handler, parameters=parameters)
    assert agent.list_tools() == []


def test_a_schemas_remote_reference_is_never_fetched(server):
    schema = {"properties": {"a": {"$ref": f"{server.url}/schema.json"}}}
    with pytest.raises(InputError, match="never fetched"):
        server.agent().register_tool("f", print, parameters=schema)
    assert server.connections == 0


SCHEMAS = {
    "empty": ({}, {}, None),
    "bare-array": ({"properties": {"a": {"type": "array"}}}, {"a": [1]}, {"a": 1}),
    "keywords": (
        {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "properties": {"title": {"const": 1}, "$schema": {"type": ["string", "null"]}},
            "additionalProperties": False,
        },
        {"title": 1, "$schema": None},
        {"title": 2},
    ),
    "recursive": (
        {
            "$ref": "#/$defs/N",
            "$defs": {"N": {"type": "object", "additionalProperties": {"$ref": "#/$defs/N"}}},
        },
        {"a": {"b": {}}},
        {"a": {"b": 1}},
    ),
    "with-id": ({"$id": "https://schemas.invalid/a", **NUMBER}, {"n": 1}, {}),
    "whole-float": (NUMBER, {"n": 1.0}, {"n": True}),
    "unicode-pattern": ({"properties": {"a": {"pattern": r"^\p{L}+$"}}}, {"a": "é"}, None),
    "named-group": ({"properties": {"a": {"pattern": r"^(?<x>a)$"}}}, {"a": "a"}, None),
    "tuple": (
        {"properties": {"a": {"prefixItems": [{"type": "string"}], "items": False}}},
        {"a": ["x"]},
        {"a": ["x", "y"]},
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), SCHEMAS.values(), ids=SCHEMAS)
async def test_a_given_schema_is_accepted_by_each_wire_and_checked(fake, wire, schema, good, bad):
    calls = [(f"c{i}", "f", input) for i, input in enumerate((good, bad)) if input is not None]
    agent, ran = fake.answer(wire.reply(calls=calls), wire.reply("Ok")).agent(wire), []
    agent.register_tool("f", ran.append, description="Does it.", parameters=schema)
    await agent.ask("Hi")
    assert ran == [good]
    assert wire.tools(fake.requests[0].json)["f"]["properties"].keys() == set(
        schema.get("properties", ())
    )
    assert b"Does it." in fake.requests[0].body


async def test_a_turn_has_its_steps_and_summed_usage(fake, wire, any_method):
    first = wire.reply("Wait", [("c1", "double", {"n": 2})], reasoning="Hm", signature="s")
    events = []
    agent = fake.answer(first, wire.reply("Four")).agent(wire, on_event=events.append)
    agent.register_tool("double", lambda input: {"is": input.pop("n") * 2}, parameters=NUMBER)
    reply = await run(agent, any_method)
    assert (reply.text, reply.reasoning, reply.stop_reason) == ("Four", "", "end")
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (20, 10)
    [call], [result] = reply.steps[0].tool_calls, reply.steps[0].tool_results
    assert (call.name, call.arguments, result.call_id) == ("double", {"n": 2}, call.id)
    assert list(map(json.loads, wire.results(fake.requests[1].json))) == [{"is": 4}]
    told = [event.type for event in events if event.type != "token"]
    assert told == ["request:start", "tool:start", "tool:end", "request:end"]


async def test_each_bad_call_gets_an_error_result_and_siblings_finish(fake, wire, method):
    inputs = [
        ("f", {"n": "x"}),
        ("f", {}),
        ("nope", {}),
        ("boom", {}),
        ("quit", {}),
        ("f", {"n": 1}),
    ]
    calls = [(f"c{i}", name, input) for i, (name, input) in enumerate(inputs)]
    agent, ran = fake.answer(wire.reply(calls=calls), wire.reply("Ok")).agent(wire), []
    agent.register_tool("f", ran.append, parameters=NUMBER)
    agent.register_tool("boom", lambda: 1 / 0)

    @agent.tool
    async def quit():
        raise asyncio.CancelledError

    reply = await run(agent, method)
    assert ran == [{"n": 1}]
    assert [result.is_error for result in reply.steps[0].tool_results] == [True] * 5 + [False]
    causes = ["integer", "'n'", "nope", "division by zero", "Cancelled", "null"]
    results = wire.results(fake.requests[1].json)
    assert all(cause in result for cause, result in zip(causes, results, strict=True)), results


async def test_calls_run_at_once_and_answer_in_order(fake, wire, method):
    calls = [(f"c{n}", "f", {"n": n}) for n in range(3)]
    agent = fake.answer(wire.reply(calls=calls), wire.reply("Ok")).agent(wire)
    finished = [asyncio.Event() for _ in range(4)]
    finished[3].set()

    @agent.tool
    async def f(input):
        await finished[input["n"] + 1].wait()
        finished[input["n"]].set()
        return input["n"]

    await run(agent, method)
    assert wire.results(fake.requests[1].json) == ["0", "1", "2"]


@pytest.mark.parametrize(("limit", "rounds"), [({}, 16), ({"max_rounds": 3}, 3)])
async def test_a_model_that_never_stops_calling_is_stopped(fake, wire, method, limit, rounds):
    fake.always, agent = wire.reply("More", [("c", "f", {})]), fake.agent(wire, **limit)
    agent.register_tool("f", lambda: "Go on")
    with pytest.raises(MaxRoundsError, match="max_rounds") as caught:
        await run(agent, method)
    assert len(fake.requests) == len(caught.value.steps) == rounds
    assert caught.value.usage.input_tokens == 10 * rounds


async def test_an_error_tells_which_tools_ran(fake, wire, any_method):
    agent = fake.answer(wire.reply("Wait", [("c", "f", {})]), plain(wire.error, 400)).agent(wire)
    agent.register_tool("f", lambda: "Paid")
    with pytest.raises(AgentError) as caught:
        await run(agent, any_method)
    error = caught.value
    assert [result.content for result in error.steps[0].tool_results] == ["Paid"]
    assert (error.text, error.usage.output_tokens) == ("Wait", 5)


async def test_an_abort_cancels_running_tools_and_tells_of_finished_ones(fake, method):
    calls = [("a", "quick", {}), ("b", "slow", {})]
    agent, controller, ended = fake.answer(CHAT.reply(calls=calls)).agent(), AbortController(), []

    @agent.tool
    async def quick():
        return "Paid"

    @agent.tool
    async def slow():
        controller.abort()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append("slow")

    with pytest.raises(AgentError, match="aborted") as caught:
        await run(agent, method, signal=controller.signal)
    assert [result.content for result in caught.value.steps[0].tool_results] == ["Paid"]
    assert ended == ["slow"]


@dataclass
class Sale:
    day: datetime.date
    price: Decimal


Colour = enum.Enum("Colour", {"RED": "red"})
DAY = datetime.date(2024, 2, 29)


async def result_of(fake, value):
    agent = fake.answer(CHAT.reply(calls=[("c", "f", {})]), CHAT.reply("Ok")).agent()
    agent.register_tool("f", lambda: value)
    [result] = (await agent.ask("Hi")).steps[0].tool_results
    assert CHAT.results(fake.requests[1].json) == [result.content]
    return result


@pytest.mark.native
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Sale(DAY, Decimal("1.10")), {"day": "2024-02-29", "price": "1.10"}),
        (["é\ud83d", None, (1,), {2}], ["é\ufffd", None, [1], [2]]),
        (b"bytes", "bytes"),
        (Colour.RED, "red"),
    ],
)
async def test_a_result_is_sent_as_json(fake, value, expected):
    result = await result_of(fake, value)
    assert not result.is_error, result
    assert json.loads(result.content) == expected


@pytest.mark.native
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (float("nan"), "float"),
        (Sale(DAY, float("inf")), "float"),
        (b"\xff", "utf-8"),
        ({DAY: 1}, "keys"),
        (object(), "object"),
    ],
)
async def test_a_result_that_is_no_json_is_an_error_result_with_the_cause(fake, value, cause):
    result = await result_of(fake, value)
    assert result.is_error and cause in result.content and "f ran" in result.content


@pytest.mark.parametrize("value", ["", " ", None])
async def test_an_empty_result_is_accepted(fake, wire, value):
    agent = fake.answer(wire.reply(calls=[("c", "f", {})]), wire.reply("Ok")).agent(wire)
    agent.register_tool("f", lambda: value)
    assert (await agent.ask("Hi")).text == "Ok"


@pytest.mark.native
async def test_slow_sync_handlers_run_side_by_side_off_the_loop(fake, method):
    calls = [(f"c{n}", "wait", {}) for n in range(50)]
    agent = fake.answer(CHAT.reply(calls=calls), CHAT.reply("Ok")).agent()
    barrier = threading.Barrier(50, timeout=10)
    agent.register_tool("wait", lambda: barrier.wait())
    reply = await run(agent, method)
    assert {int(result.content) for result in reply.steps[0].tool_results} == set(range(50))


async def test_async_handlers_and_listeners_run_on_the_callers_loop(fake, method):
    loops = set()

    async def note(input):
        loops.add(asyncio.get_running_loop())

    agent = fake.answer(CHAT.reply(calls=[("c", "f", {})]), CHAT.reply("Ok")).agent(on_event=note)
    agent.register_tool("f", note)
    await run(agent, method)
    assert loops == {asyncio.get_running_loop()}


async def test_a_handler_sees_the_callers_context_variables(fake, any_method):
    user = contextvars.ContextVar("user")
    user.set("Ada")
    agent = fake.answer(CHAT.reply(calls=[("c", "f", {})]), CHAT.reply("Ok")).agent()
    agent.register_tool("f", lambda: user.get())
    assert (await run(agent, any_method)).steps[0].tool_results[0].content == "Ada"
