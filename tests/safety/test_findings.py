"""What the fuzzers in stress/ have found."""

import json

import pytest

from clientagent import (
    BadReplyError,
    InputError,
    PartialOutput,
    SettingsError,
    StorageError,
    create_agent,
)
from clientagent.wire.jsonrpc import LineParser
from tests.support.server import plain, sse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES

HALF = "\udcd0"


def with_state(value):
    """For each wire, a reply in which the value is the provider's to get back."""
    message = {"content": "Hi", "extra_content": {"a": value}}
    return [
        (CHAT, {"choices": [{"message": message}]}),
        (RESPONSES, {"output": [{"type": "web_search_call", "id": value}]}),
        (ANTHROPIC, {"content": [{"type": "redacted_thinking", "data": value}]}),
        (GEMINI, GEMINI.ending([{"text": "Hi", "thoughtSignature": value}], "end")),
    ]


@pytest.mark.parametrize(
    ("wire", "reply"), with_state(float("inf")) + with_state(json.loads("[" * 150 + "]" * 150))
)
async def test_state_that_cannot_be_sent_back_fails_its_own_turn_alone(fake, wire, reply):
    session = fake.answer(plain(reply), wire.reply("Ok")).agent(wire).create_session()
    with pytest.raises(BadReplyError):
        await session.ask("Hi")
    assert (await session.ask("Again")).text == "Ok"
    assert fake.agent().create_session(session.to_json()).get_history() == session.get_history()


async def test_blank_text_beside_a_call_is_not_sent_to_another_model(fake, wire):
    fake.answer(CHAT.reply("\n\n", calls=[("c1", "look", {})]), CHAT.reply("Ok"), wire.reply("So"))
    session = fake.agent().create_session()
    await session.ask("Hi")
    assert (await session.ask("Again", profile=fake.profile(wire, model="other"))).text == "So"
    assert ("assistant", "\n\n") not in wire.said(fake.requests[-1].json)


async def test_a_cost_that_is_no_number_is_not_known(fake):
    usage = {"prompt_tokens": 1, "cost": 0.1, "is_byok": True}
    usage["cost_details"] = {"upstream_inference_cost": 10**400}
    reply = await fake.answer(plain(CHAT.plain("Hi") | {"usage": usage})).agent().ask("Hi")
    assert (reply.text, reply.usage.cost) == ("Hi", None)


async def test_half_a_character_in_the_cursor_of_a_list_of_models(fake, wire):
    first = {"data": [], "has_more": True, "last_id": HALF, "models": [], "nextPageToken": HALF}
    fake.answer(plain(first), plain({"data": [{"id": "a"}], "models": [{"name": "a"}]}))
    assert [model.id for model in await fake.agent(wire).list_models()] == ["a"]


async def test_half_a_character_in_the_name_of_a_model(fake):
    await fake.answer(GEMINI.reply("Ok")).agent(GEMINI, {"model": HALF}).ask("Hi")
    assert "/%EF%BF%BD:" in fake.requests[0].path


@pytest.mark.parametrize("escape", [r"\ud83d", r"\uDE00"])
async def test_half_a_character_in_a_typed_answer_is_replaced_as_it_streams(fake, escape):
    fake.answer(sse(CHAT.stream(f'{{"a": "{escape}", "b": "two words"}}')))
    stream = fake.agent().stream("Hi", output={"type": "object"})
    values = [event.value async for event in stream.events() if isinstance(event, PartialOutput)]
    assert values[-1] == stream.reply.output == {"a": "\ufffd", "b": "two words"}


def test_half_a_character_in_a_config_gives_an_error_that_can_be_printed():
    with pytest.raises(SettingsError) as caught:
        create_agent(storage_type="memory").import_mcp_servers(f"[1,{HALF}]")
    assert HALF not in str(caught.value)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": "abc"},
        {"type": "object", "$ref": "#/type/x"},
        {
            "type": "object",
            "$defs": {"a": {"type": "object", "properties": {"b": {"const": 1}}, "required": [[]]}},
        },
    ],
)
async def test_a_malformed_schema_is_an_input_error(fake, schema):
    with pytest.raises(InputError):
        await fake.agent().ask("Hi", output=schema)
    with pytest.raises(InputError):
        fake.agent().register_tool("t", print, parameters=schema)


def test_a_log_line_full_of_colours_is_noise_and_not_deep_json():
    line = b"[INFO] " + b"\x1b[32m#" * 1000
    assert LineParser().feed(line + b'\n{"jsonrpc": "2.0"}\n') == [{"jsonrpc": "2.0"}]


@pytest.fixture
def file(home):
    home.mkdir()
    return home / "clientagentjs.json"


@pytest.mark.native
def test_an_entry_that_is_nan_does_not_stop_a_change_of_storage(file):
    file.write_text('{"profiles": {"a": NaN, "b": {"provider": "openai", "model": "m"}}}')
    agent = create_agent()
    agent.set_storage_type("memory")
    assert [profile.id for profile in agent.list_profiles()] == ["b"]


@pytest.mark.native
def test_a_version_in_quotes_is_not_taken_for_a_newer_one(file):
    file.write_text('{"version": "1"}')
    with pytest.raises(StorageError, match="not a whole number"):
        create_agent().list_profiles()


@pytest.mark.native
def test_settings_too_deep_to_be_copied_are_refused_when_read(file):
    file.write_text('{"profiles": ' + '{"a":' * 600 + "1" + "}" * 601)
    with pytest.raises(StorageError, match="nested too deeply"):
        create_agent().set_storage_type("memory")
