"""Asking before a tool runs."""

import asyncio

import pytest

from clientagent import AbortController, AbortError, InputError
from tests.support.wires import CHAT, run

CALLS = [("c1", "pay", {"sum": 1}), ("c2", "pay", {"sum": 99})]


def paying(fake, wire=CHAT, on_tool=None, **options):
    paid = []
    agent = fake.answer(wire.reply(calls=CALLS), wire.reply("Done")).agent(wire, **options)
    agent.register_tool("pay", paid.append, parameters={"type": "object"}, approve=on_tool)
    return agent, paid


def small(call):
    return call.name == "pay" and call.arguments["sum"] < 10


async def small_later(call):
    await asyncio.sleep(0)
    return small(call)


@pytest.mark.parametrize("approve", [small, small_later])
@pytest.mark.parametrize("place", ["on_tool", "approve"])
async def test_a_denied_call_never_runs_and_the_model_is_told(fake, wire, method, place, approve):
    agent, paid = paying(fake, wire, **{place: approve})
    reply = await run(agent, method)
    assert paid == [{"sum": 1}]
    assert [result.is_error for result in reply.steps[0].tool_results] == [False, True]
    assert "denied" in wire.results(fake.requests[1].json)[1]


@pytest.mark.parametrize("verdict", [lambda call: None, lambda call: "no", lambda call: 1 / 0])
async def test_anything_but_consent_denies_whatever_the_other_approver_says(fake, verdict):
    agent, paid = paying(fake, on_tool=verdict, approve=lambda call: True)
    assert (await agent.ask("Hi")).text == "Done"
    assert not paid


async def test_questions_come_one_at_a_time_and_cannot_change_the_call(fake):
    order = []

    async def approve(call):
        order.append(call.id)
        call.arguments.clear()
        await asyncio.sleep(0.01)
        order.append(call.id)
        return True

    agent, paid = paying(fake)
    await agent.ask("Hi", approve=approve)
    assert order == ["c1", "c1", "c2", "c2"]
    assert sorted(input["sum"] for input in paid) == [1, 99]


async def test_an_abort_while_asking_runs_nothing(fake):
    controller = AbortController()
    agent, paid = paying(fake, approve=lambda call: controller.abort() or True)
    with pytest.raises(AbortError):
        await agent.ask("Hi", signal=controller.signal)
    assert not paid


def test_approve_must_be_a_function(fake):
    with pytest.raises(InputError, match="approve must be a function"):
        paying(fake, on_tool=False)
