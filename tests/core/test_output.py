"""Typed answers."""

import json
import random
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import pytest

from clientagent import InputError, OutputError
from tests.support.server import plain, sse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, run

CITY = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "people": {"type": "integer"}},
    "required": ["name", "people"],
}
OSLO = {"name": "Oslo", "people": 700000}


@dataclass
class City:
    name: str
    people: int


class CityDict(TypedDict):
    name: str
    people: int


@dataclass
class Trip:
    stops: list[CityDict]


@dataclass
class Reading:
    value: int
    unit: str


def sent_schema(body):
    """The schema that the provider is asked to enforce, on whichever wire."""
    return (
        body.get("response_format", {}).get("json_schema", {}).get("schema")
        or body.get("text", {}).get("format", {}).get("schema")
        or body.get("output_config", {}).get("format", {}).get("schema")
        or body.get("generationConfig", {}).get("responseJsonSchema")
    )


async def partials(fake, pieces, schema):
    events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    stream = fake.answer(sse([*events, "[DONE]"])).agent().stream("Hi", output=schema)
    return [event.value async for event in stream.events() if event.type == "output"], stream.reply


async def test_the_schema_is_sent_and_the_answer_is_parsed(fake, wire, method):
    fake.answer(wire.reply(json.dumps(OSLO)))
    reply = await run(fake.agent(wire), method, output=CITY)
    assert reply.output == OSLO
    body = fake.requests[0].json
    assert sent_schema(body)["properties"] == CITY["properties"]
    assert '"people"' in wire.system(body)


@pytest.mark.native
@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (City, json.dumps(OSLO), City("Oslo", 700000)),
        (CityDict, json.dumps(OSLO), OSLO),
        (list[City], json.dumps({"value": [OSLO]}), [City("Oslo", 700000)]),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], '{"value": []}', []),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (Literal["yes", "no"], '"yes"', "yes"),
        (bool, '{"value": false}', False),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (Trip, json.dumps({"stops": [OSLO]}), Trip([OSLO])),
        (Reading | City, '{"value": 3, "unit": "m"}', Reading(3, "m")),
        (Annotated[int, {"unhashable": 1}], "1", 1),
        (list[str], '["\\ud83d"]', ["\ufffd"]),
        (int, '<think>Is it ```json\n1\n```?</think>\n{"value": 2}', 2),
        (City | None, '{"value": null}', None),
        (City, f"Sure!\n```json\n{json.dumps(OSLO)}\n```", City("Oslo", 700000)),
    ],
)
async def test_python_types(fake, wire, kind, text, expected):
    reply = await fake.answer(wire.reply(text)).agent(wire).ask("Hi", output=kind)
    assert reply.output == expected
    schema = sent_schema(fake.requests[0].json)
    assert schema["type"] == "object" if schema else (wire, kind) == (ANTHROPIC, dict[str, int])


@pytest.mark.native
async def test_a_pydantic_model_keeps_its_constraints(fake):
    from pydantic import BaseModel, Field

    class Score(BaseModel):
        stars: int = Field(ge=1, le=5)

    fake.answer(ANTHROPIC.reply('{"stars": 9}'), ANTHROPIC.reply('{"stars": 4}'))
    assert (await fake.agent(ANTHROPIC).ask("Hi", output=Score)).output == Score(stars=4)
    # Anthropic refuses a numeric bound, and an object that is not closed.
    assert sent_schema(fake.requests[0].json) == {
        "type": "object",
        "properties": {"stars": {"type": "integer"}},
        "required": ["stars"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(("required", "strict"), [(["name", "people"], True), (["name"], False)])
async def test_strict_mode_is_used_where_it_changes_no_meaning(fake, required, strict):
    fake.answer(CHAT.reply(json.dumps(OSLO)))
    await fake.agent().ask("Hi", output=CITY | {"required": required})
    sent = fake.requests[0].json["response_format"]["json_schema"]
    assert (sent["strict"], "additionalProperties" in sent["schema"]) == (strict, strict)


async def test_a_reference_still_leads_right_inside_the_wrapper(fake):
    tree = {"type": "array", "items": {"$ref": "#"}}
    reply = await fake.answer(CHAT.reply('{"value": [[], [[]]]}')).agent().ask("Hi", output=tree)
    assert reply.output == [[], [[]]]
    inner = sent_schema(fake.requests[0].json)["properties"]["value"]
    assert inner["items"] == {"$ref": "#/properties/value"}


@pytest.mark.parametrize(
    "misfit", ['{"name": "Oslo"}', "Oslo", "", '{"name": "a", "people": NaN}', "[" * 100_000]
)
async def test_a_misfit_is_sent_back_and_left_out_of_the_session(fake, wire, method, misfit):
    fake.answer(wire.reply(misfit), wire.reply(json.dumps(OSLO)), wire.reply("Fine"))
    session = fake.agent(wire).create_session()
    reply = await run(session, method, output=CITY)
    assert (reply.output, reply.usage.input_tokens) == (OSLO, 20)
    assert "does not fit" in wire.said(fake.requests[1].json)[-1][1]
    await session.ask("Thanks")
    said = [text for _, text in wire.said(fake.requests[2].json)]
    assert said == ["Hi", json.dumps(OSLO), "Thanks"]


@pytest.mark.parametrize(("retries", "requests"), [(None, 3), (0, 1), (4, 5)])
async def test_a_lasting_misfit_raises(fake, wire, retries, requests):
    fake.always = wire.reply('{"name": 5, "people": 1}')
    with pytest.raises(OutputError, match="name must be string") as caught:
        await fake.agent(wire).ask("Hi", output=CITY, output_retries=retries, max_rounds=1)
    assert len(fake.requests) == len(caught.value.steps) == requests


@pytest.mark.parametrize(("stop", "words"), [("length", "token limit"), ("refusal", "refused")])
async def test_an_unfinished_answer_is_no_answer(fake, wire, stop, words):
    fake.always = wire.reply("12", stop=stop)
    with pytest.raises(OutputError, match=words):
        await fake.agent(wire).ask("Hi", output={"type": "integer"})
    assert len(fake.requests) == 1


async def test_it_works_with_tools(fake, wire, method):
    fake.answer(wire.reply(calls=[("c1", "census", {})]), wire.reply(json.dumps(OSLO)))
    agent = fake.agent(wire, {"provider": "openai"})
    agent.register_tool("census", lambda: 700000)
    assert (await run(agent, method, output=CITY)).output == OSLO
    assert wire.results(fake.requests[1].json) == ["700000"]
    assert all(sent_schema(seen.json) for seen in fake.requests)


@pytest.mark.parametrize(
    ("wire", "profile"),
    [
        (GEMINI, {"provider": "google", "model": "gemini-2.5-flash"}),
        (CHAT, {"provider": "ollama"}),
        (CHAT, {"provider": "mine"}),
    ],
)
async def test_a_schema_that_would_block_tools_waits_for_a_misfit(fake, wire, profile):
    agent = fake.answer(wire.reply("Oslo"), wire.reply(json.dumps(OSLO))).agent(wire, profile)
    agent.register_tool("census", lambda: 1)
    assert (await agent.ask("Hi", output=CITY)).output == OSLO
    sent = [(bool(sent_schema(seen.json)), "tools" in seen.json) for seen in fake.requests]
    assert sent == [(False, True), (True, False)]


async def test_a_provider_that_refuses_the_schema_is_asked_in_words(fake, wire):
    refusal = plain({"error": {"message": "This response_format type is unavailable now"}}, 400)
    fake.answer(refusal, wire.reply(json.dumps(OSLO)))
    assert (await fake.agent(wire).ask("Hi", output=CITY)).output == OSLO
    assert sent_schema(fake.requests[1].json) is None


async def test_prose_that_runs_into_the_token_limit_is_a_misfit(fake, wire):
    fake.answer(wire.reply("Oslo is a fine", stop="length"), wire.reply(json.dumps(OSLO)))
    assert (await fake.agent(wire).ask("Hi", output=CITY)).output == OSLO


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        ({"properties": CITY["properties"]}, "Oslo", OSLO),
        (CITY | {"unevaluatedProperties": False}, OSLO | {"more": 1}, OSLO),
        ({"type": "string", "nullable": True}, {}, None),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0, 0.5),
        ({"type": "number", "multipleOf": 0.5}, 10**400, 1.5),
    ],
    ids=["no type", "2020-12", "OpenAPI", "draft 4", "overflow"],
)
async def test_schemas_as_people_write_them(fake, schema, wrong, right):
    fake.answer(CHAT.reply(json.dumps(wrong)), CHAT.reply(json.dumps(right)))
    reply = await fake.agent().ask("Hi", output=schema)
    assert (reply.output, len(reply.steps)) == (right, 2)


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("City", "must be a type"),
        ([int], "must be a type"),
        (True, "must be a type"),
        ({"type": "Object"}, "at its root, the type 'Object' is none of object,"),
        ({"properties": {"age": {"anyOf": [{"type": "int"}]}}}, "properties/age/anyOf/0.*'int'"),
        ({"properties": {"age": {"required": True}}}, "properties/age, `required` must be a list"),
        ({"type": "object", "properties": "name"}, "properties must be an object"),
        ({"name": "string"}, "any answer would fit"),
        ({"name": "city", "schema": CITY}, "any answer would fit"),
        ({"type": "array", "contains": {}, "minContains": 2}, "minContains can't be checked"),
        ({"$ref": "https://fake.invalid/schema.json"}, "never fetched"),
    ],
)
async def test_an_unusable_output_fails_before_any_request(fake, output, words):
    with pytest.raises(InputError, match=f"output can't be used.*{words}"):
        await fake.agent().ask("Hi", output=output)
    assert not fake.requests


async def test_every_wire_streams_partial_values(fake, wire):
    stream = fake.answer(wire.reply('{"name": "Old Oslo", "people": 7}')).agent(wire)
    stream = stream.stream("Hi", output=CITY)
    assert [event.value async for event in stream.events() if event.type == "output"] == [
        {},
        {"name": "Old"},
        {"name": "Old Oslo"},
        {"name": "Old Oslo", "people": 7},
    ]


def leads_to(part, whole):
    if isinstance(part, str):
        return whole.startswith(part)
    if isinstance(part, dict):
        return all(leads_to(value, whole[key]) for key, value in part.items())
    return all(map(leads_to, part, whole)) if isinstance(part, list) else part == whole


@pytest.mark.parametrize("seed", range(8))
async def test_each_partial_value_is_a_beginning_of_the_answer(fake, seed):
    whole = [{"a\\": 'x"😀\n\\ud83d,]', "n": [-12.5e3, True, None, {}, []], "{": "é"}, 1234, "z"]
    text, rng, pieces = json.dumps({"value": whole}, ensure_ascii=seed % 2), random.Random(seed), []
    text = f"```json\n{text}\n```"
    while text:
        cut = rng.randint(1, 1 + seed)
        pieces, text = [*pieces, text[:cut]], text[cut:]
    values, reply = await partials(fake, pieces, {"type": "array"})
    assert len(values) > 8 and values[-1] == reply.output == whole
    assert all(leads_to(value, whole) for value in values)


async def test_partial_values_of_a_large_answer_add_up_to_linear_size(fake):
    text = json.dumps([OSLO] * 5000)
    pieces = [text[at : at + 40] for at in range(0, len(text), 40)]
    values, reply = await partials(fake, pieces, {"type": "array"})
    assert values[-1] == reply.output
    assert len(values) > 50 and sum(map(len, values)) < 25 * 5000
