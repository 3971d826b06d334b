"""Usage, cost and caps."""

import json
from decimal import Decimal

import pytest

from clientagent import BudgetError, CutOffError, Usage, create_agent
from tests.support.server import plain, sse
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, run

CALL = [("c1", "look", {})]
COUNTS = {"prompt_tokens": 100, "completion_tokens": 50}


def with_usage(wire, usage, **said):
    return plain(wire.plain("Ok", **said) | {"usageMetadata" if wire is GEMINI else "usage": usage})


@pytest.mark.parametrize(
    ("wire", "usage"),
    [
        (
            CHAT,
            COUNTS
            | {
                "prompt_tokens_details": {"cached_tokens": 80},
                "completion_tokens_details": {"reasoning_tokens": 30},
            },
        ),
        (
            RESPONSES,
            {
                "input_tokens": 100,
                "output_tokens": 50,
                "input_tokens_details": {"cached_tokens": 80},
                "output_tokens_details": {"reasoning_tokens": 30},
            },
        ),
        (
            ANTHROPIC,
            {
                "input_tokens": 20,
                "output_tokens": 50,
                "cache_read_input_tokens": 80,
                "output_tokens_details": {"thinking_tokens": 30},
            },
        ),
        (
            GEMINI,
            {
                "promptTokenCount": 100,
                "cachedContentTokenCount": 80,
                "candidatesTokenCount": 20,
                "thoughtsTokenCount": 30,
            },
        ),
    ],
)
async def test_usage_has_cached_and_reasoning_tokens_and_adds_up(fake, wire, usage):
    fake.always = with_usage(wire, usage)
    session = fake.agent(wire).create_session()
    assert (await session.ask("Hi")).usage == Usage(100, 50, 80, None, 30)
    await session.ask("Hi")
    assert session.usage == Usage(200, 100, 160, None, 60)


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": "free"}, None),
        ({}, None),
    ],
)
async def test_a_reported_cost(fake, reported, cost):
    reply = await fake.answer(with_usage(CHAT, COUNTS | reported)).agent().ask("Hi")
    assert reply.usage.cost == cost


@pytest.mark.native
@pytest.mark.parametrize(
    ("profile", "cost"),
    [
        # $1 for a million fresh tokens, $0.10 read from the cache, $1.25 written, $5 out.
        ({"model": "claude-haiku-4-5"}, (1000 + 2000 * 0.1 + 400 * 1.25 + 100 * 5) / 1e6),
        ({"model": "no-such-model"}, None),
        ({"model": "claude-haiku-4-5", "base_url": "https://reseller.invalid"}, None),
    ],
)
async def test_a_listed_price_holds_only_at_its_provider(fake, profile, cost):
    cache = {"cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}
    fake.answer(with_usage(ANTHROPIC, {"input_tokens": 1000, "output_tokens": 100, **cache}))
    reply = await create_agent({"provider": "anthropic", **profile}, transport=fake).ask("Hi")
    assert reply.usage.cost == pytest.approx(cost)


@pytest.mark.native
async def test_audio_has_its_own_price(fake):
    fake.answer(with_usage(CHAT, COUNTS | {"prompt_tokens_details": {"audio_tokens": 90}}))
    profile = {"provider": "openai", "provider_type": CHAT.name, "model": "gpt-audio"}
    reply = await create_agent(profile, transport=fake).ask("Hi")
    # $2.50 for a million tokens of text, $32 for audio, $10 out.
    assert reply.usage.cost == pytest.approx((10 * 2.5 + 90 * 32 + 50 * 10) / 1e6)


async def test_a_sum_has_no_cost_if_a_part_has_none(fake):
    fake.answer(with_usage(CHAT, COUNTS | {"cost": 1}), with_usage(CHAT, COUNTS))
    session = fake.agent().create_session()
    await session.ask("Hi")
    await session.ask("Hi")
    assert (session.usage.input_tokens, session.usage.cost) == (200, None)


async def test_a_failed_turn_still_counts(fake):
    session = fake.answer(sse(ANTHROPIC.unfinished("Half a"))).agent(ANTHROPIC).create_session()
    with pytest.raises(CutOffError) as caught:
        await run(session, "stream")
    assert session.usage.input_tokens == caught.value.usage.input_tokens == 10


@pytest.mark.parametrize("cap", [{"token_cap": 40}, {"token_cap": 45}, {"cost_cap": 2.5}], ids=str)
async def test_a_cap_stops_the_turn_before_more_tools_run(fake, wire, method, cap):
    fake.always, ran = wire.reply(calls=CALL), []
    agent = fake.agent(wire, price=lambda provider, model, usage: usage.input_tokens / 10, **cap)
    agent.register_tool("look", lambda: ran.append(1))
    with pytest.raises(BudgetError, match=f"its {next(iter(cap))} is") as caught:
        await run(agent, method)
    assert (len(fake.requests), len(ran), caught.value.usage.cost) == (3, 2, 3)


@pytest.mark.parametrize("cap", [{"token_cap": 1000}, {"cost_cap": 1000}], ids=str)
@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}], ids=str)
async def test_a_cap_that_cannot_be_measured_is_an_error(fake, cap, usage):
    with pytest.raises(BudgetError, match="can't be kept") as caught:
        await fake.answer(with_usage(CHAT, usage)).agent().ask("Hi", **cap)
    assert caught.value.text == "Ok"


async def test_a_spent_session_sends_nothing_even_when_resumed(fake):
    fake.always, agent = CHAT.reply("Ok"), fake.agent()
    session = agent.create_session(token_cap=30)
    await session.ask("One")
    await session.ask("Two")
    with pytest.raises(BudgetError, match="session"):
        await agent.create_session(session.to_json(), token_cap=30).ask("Three")
    assert len(fake.requests) == 2


@pytest.mark.parametrize("price", [lambda *_: 1 / 0, lambda *_: float("nan"), lambda *_: "1"])
async def test_a_faulty_price_loses_no_reply_and_passes_no_cap(fake, price, caplog):
    fake.always = CHAT.reply("Ok")
    reply = await fake.agent(price=price).ask("Hi")
    assert (reply.text, reply.usage.input_tokens, reply.usage.cost) == ("Ok", 10, None)
    assert "price failed" in caplog.text
    with pytest.raises(BudgetError, match="can't be kept"):
        await fake.agent(price=price).ask("Hi", cost_cap=1)


async def test_a_price_may_be_a_decimal(fake):
    session = fake.answer(CHAT.reply("Ok")).agent(price=lambda *_: Decimal("0.5")).create_session()
    await session.ask("Hi")
    assert json.loads(session.to_json())["usage"]["cost"] == 0.5


@pytest.mark.parametrize("cap", [{"token_cap": 500}, {"cost_cap": 500}], ids=str)
async def test_replies_that_are_stopped_count_against_a_cap(fake, wire, cap):
    agent = fake.answer(wire.reply("Ok")).agent(wire, price=lambda *given: sum(given[2].counts[:2]))
    session = agent.create_session(**cap)
    await session.ask("Hi")
    fake.always = sse(wire.unfinished("unmistakably " * 54 + "end"), "hang")
    with pytest.raises(BudgetError, match="session was stopped"):
        for _ in range(4):
            async with session.stream("Hi") as stream:
                await anext(aiter(stream))
    assert len(fake.requests) == 4
