"""What one call may set, as each wire spells it."""

from contextlib import nullcontext

import pytest

from clientagent import InputError, NoProfileError, OutputError
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, run


def spelled(body):
    return body | body.get("generationConfig", {})


async def test_model_temperature_and_limit_hold_for_one_call(fake, wire, method):
    fake.always = wire.reply("Ok")
    agent = fake.agent(wire, {"temperature": 1})
    await run(agent, method, model="big", temperature=0, max_tokens=77)
    await run(agent, method)
    first, second = (spelled(seen.json) for seen in fake.requests)
    limit = {RESPONSES: "max_output_tokens", GEMINI: "maxOutputTokens"}.get(wire, "max_tokens")
    assert (first["temperature"], first[limit], second["temperature"]) == (0, 77, 1)
    assert second.get(limit) != 77
    assert ["big" in seen.json.get("model", seen.path) for seen in fake.requests] == [True, False]


async def test_a_call_may_name_a_profile(fake):
    agent = fake.answer(GEMINI.reply("Ok")).agent()
    agent.save_profile("other", fake.profile(GEMINI, api_key="other-key"))
    await agent.ask("Hi", profile="other")
    assert fake.requests[0].headers["x-goog-api-key"] == "other-key"
    with pytest.raises(NoProfileError):
        await agent.ask("Hi", profile="nothing")


def calling(mode, **more):
    return {"functionCallingConfig": {"mode": mode, **more}}


@pytest.mark.parametrize(
    ("wire", "choice", "sent"),
    [
        (CHAT, "required", "required"),
        (CHAT, "look", {"type": "function", "function": {"name": "look"}}),
        (RESPONSES, "required", "required"),
        (RESPONSES, "look", {"type": "function", "name": "look"}),
        (ANTHROPIC, "required", {"type": "any"}),
        (ANTHROPIC, "look", {"type": "tool", "name": "look"}),
        (GEMINI, "required", calling("ANY")),
        (GEMINI, "look", calling("ANY", allowedFunctionNames=["look"])),
    ],
)
async def test_a_forced_call_is_forced_once(fake, wire, choice, sent):
    agent = fake.answer(wire.reply(calls=[("c1", "look", {})]), wire.reply("Ok")).agent(wire)
    agent.register_tool("look", lambda: 1)
    await agent.ask("Hi", tool_choice=choice)
    field = "toolConfig" if wire is GEMINI else "tool_choice"
    assert [seen.json.get(field) for seen in fake.requests] == [sent, None]


@pytest.mark.parametrize(("choice", "calls"), [("required", []), ("look", [("c1", "pay", {})])])
async def test_a_forced_call_that_the_server_ignores_is_an_error(fake, wire, method, choice, calls):
    agent, ran = fake.answer(wire.reply("Made up", calls)).agent(wire), []
    agent.register_tool("look", lambda: 1)
    agent.register_tool("pay", lambda: ran.append(1))
    with pytest.raises(OutputError, match="tool_choice") as caught:
        await run(agent, method, tool_choice=choice)
    assert (caught.value.text, ran) == ("Made up", [])


async def test_with_none_no_tool_runs_even_if_the_server_ignores_it(fake, wire):
    ran = []
    agent = fake.answer(wire.reply(calls=[("c1", "look", {})]), wire.reply("Ok")).agent(wire)
    agent.register_tool("look", lambda: ran.append(1))
    await agent.ask("Hi", tool_choice="none")
    assert not ran and all(b'"none"' in seen.body.lower() for seen in fake.requests)


ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}
BUDGETED = {"thinking": {"type": "enabled", "budget_tokens": 2048}, "temperature": None}


@pytest.mark.parametrize(
    ("wire", "model", "effort", "sent"),
    [
        (CHAT, "m", "low", {"reasoning_effort": "low"}),
        (RESPONSES, "m", "high", {"reasoning": {"effort": "high"}}),
        (ANTHROPIC, "claude-opus-4-7", "low", ADAPTIVE),
        (ANTHROPIC, "claude-sonnet-5", "low", ADAPTIVE),
        (ANTHROPIC, "claude-haiku-4-5", "low", BUDGETED),
        (ANTHROPIC, "claude-sonnet-4-20250514", "low", BUDGETED),
        (ANTHROPIC, "claude-haiku-4-5", "none", {"thinking": {"type": "disabled"}}),
        (ANTHROPIC, "claude-opus-5", "none", {"thinking": {"type": "disabled"}}),
        (ANTHROPIC, "claude-opus-5-5", "none", ADAPTIVE),
        (ANTHROPIC, "claude-fable-5", "none", ADAPTIVE),
        (GEMINI, "gemini-2.5-pro", "none", {"thinkingConfig": {"thinkingBudget": 128}}),
        (GEMINI, "gemini-3.5-flash", "none", {"thinkingConfig": {"thinkingLevel": "MINIMAL"}}),
        (GEMINI, "gemini-3.8-flash", "none", {"thinkingConfig": {"thinkingLevel": "LOW"}}),
        (GEMINI, "gemini-3.1-pro-preview", "none", {"thinkingConfig": {"thinkingLevel": "LOW"}}),
        (GEMINI, "gemini-2.5-flash", "none", {"thinkingConfig": {"thinkingBudget": 0}}),
        (
            GEMINI,
            "gemini-3-flash",
            "high",
            {"thinkingConfig": {"thinkingLevel": "HIGH", "includeThoughts": True}},
        ),
    ],
)
async def test_reasoning_effort(fake, wire, model, effort, sent):
    agent = fake.answer(wire.reply("Ok")).agent(wire, {"temperature": 0.2})
    await agent.ask("Hi", model=model, reasoning_effort=effort)
    assert {name: spelled(fake.requests[0].json).get(name) for name in sent} == sent


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        *((m, 0.2) for m in ("claude-sonnet-4-6", "claude-sonnet-4-20250514", "claude-3-7-sonnet")),
        *((m, None) for m in ("claude-opus-4-7", "claude-sonnet-5", "claude-mythos-preview")),
    ],
)
async def test_a_temperature_goes_only_to_a_claude_that_takes_one(fake, model, sent):
    await (
        fake.answer(ANTHROPIC.reply("Ok")).agent(ANTHROPIC).ask("Hi", model=model, temperature=0.2)
    )
    assert fake.requests[0].json.get("temperature") == sent


@pytest.mark.parametrize(
    ("model", "effort", "refused"),
    [
        ("claude-haiku-4-5", "low", True),
        ("claude-opus-4-6", "low", False),
        ("claude-fable-5", None, False),
        ("claude-fable-5-1", None, True),
        ("claude-sonnet-5-5", None, True),
    ],
)
async def test_a_call_that_claude_cannot_be_forced_to_is_refused(fake, model, effort, refused):
    fake.answer(ANTHROPIC.reply(calls=[("c1", "look", {})]), ANTHROPIC.reply("Ok"))
    agent = fake.agent(ANTHROPIC, {"model": model})
    agent.register_tool("look", lambda: 1)
    with pytest.raises(InputError, match="tool_choice") if refused else nullcontext():
        await agent.ask("Hi", tool_choice="required", reasoning_effort=effort)
    assert bool(fake.requests) != refused


@pytest.mark.parametrize(("model", "asked"), [("gpt-4o", False), ("gpt-5.4", True), ("o3", True)])
async def test_encrypted_reasoning_is_asked_only_of_models_that_have_it(fake, model, asked):
    await fake.answer(RESPONSES.reply("Ok")).agent(RESPONSES).ask("Hi", model=model)
    assert ("include" in fake.requests[0].json) == asked


async def test_anthropic_caches_only_what_is_likely_to_be_read_again(fake):
    fake.always = ANTHROPIC.reply("Ok")
    agent, rules = fake.agent(ANTHROPIC), "A rule. " * 600
    await agent.ask("One", instructions=rules)
    await agent.ask("Two", instructions=rules)
    await agent.create_session().ask("Hi")
    await agent.create_session().ask("Hi", context="Gone by the next turn")
    agent.register_tool("look", lambda: 1)
    await agent.ask("Hi")
    assert [seen.body.count(b"cache_control") for seen in fake.requests] == [0, 1, 1, 0, 1]
    assert fake.requests[1].json["system"][0]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize(
    "option",
    [
        {"tool_choice": "look"},
        {"tool_choice": "required"},
        {"reasoning_effort": "very"},
        {"max_tokens": 0},
        {"cost_cap": float("nan")},
        {"fallback": "work"},
    ],
    ids=str,
)
async def test_a_wrong_option_is_named_before_any_request(fake, option):
    with pytest.raises(InputError, match=next(iter(option))):
        await fake.agent().ask("Hi", **option)
    assert not fake.requests
