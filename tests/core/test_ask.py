"""What a call sends, what it tells listeners, and how it ends."""

import asyncio
import pickle
from pathlib import Path

import pytest

import clientagent
from clientagent import (
    AbortController,
    AbortError,
    AgentError,
    InputError,
    NoProfileError,
    create_agent,
)
from tests.support.server import plain, sse, until
from tests.support.wires import CHAT, run, texts


def test_every_public_error_is_an_agent_error_and_every_name_exists():
    for name in clientagent.__all__:
        value = getattr(clientagent, name)
        assert not name.endswith("Error") or issubclass(value, AgentError)


@pytest.mark.parametrize("prompt", ["", " \r\n", "\ufeff", None, 7, b"Hi", ["Hi"]])
async def test_an_unusable_prompt_is_refused_unsent(fake, any_method, prompt):
    with pytest.raises(InputError, match=r"(?i)prompt"):
        await run(fake.agent(), any_method, prompt)
    assert not fake.requests


@pytest.mark.parametrize(
    "options",
    [{"context": {}}, {"instructions": 7}, {"signal": "stop"}, {"max_rounds": 0}],
    ids=str,
)
async def test_an_unusable_option_is_refused_by_name(fake, method, options):
    with pytest.raises(InputError, match=next(iter(options))):
        await run(fake.agent(), method, **options)
    assert not fake.requests


@pytest.mark.parametrize(
    "options",
    [{"max_retries": -1}, {"timeout": 0}, {"timeout": "9"}, {"storage_type": "disk"}],
    ids=str,
)
def test_an_unusable_agent_option_is_refused(fake, options):
    with pytest.raises(InputError):
        fake.agent(**options)


async def test_a_misspelt_option_is_never_ignored(fake):
    with pytest.raises(TypeError, match="contxt"):
        await fake.agent().ask("Hi", contxt="x")
    with pytest.raises(TypeError, match="max_retry"):
        fake.agent(max_retry=1)


async def test_without_a_profile_the_error_says_so(any_method):
    agent = create_agent(storage_type="memory")
    assert not agent.is_ready()
    with pytest.raises(NoProfileError, match="active profile"):
        await run(agent, any_method)


async def test_ask_is_plain_and_stream_streams(fake, wire, any_method):
    await run(fake.answer(wire.reply("Ok")).agent(wire), any_method)
    [seen] = fake.requests
    assert bool(seen.json.get("stream") or "alt=sse" in seen.path) == ("stream" in any_method)


async def test_context_follows_a_clean_prompt(fake, wire, method):
    fake.always, agent = wire.reply("Ok"), fake.agent(wire)
    await run(agent, method, "\ufeffUn\r\nrésumé\r\n", context="\ufeff  naïve\r\n")
    await run(agent, method, "Hi", context=" \n")
    assert [wire.said(seen.json) for seen in fake.requests] == [
        [("user", "Un\nrésumé\n\n[Context]\n  naïve\n")],
        [("user", "Hi")],
    ]


async def test_instructions_follow_the_profiles_system_prompt(fake, wire):
    fake.always = wire.reply("Ok")
    agent = fake.agent(wire, {"system_prompt": "User"}, instructions="App")
    session = agent.create_session(instructions="Session")
    await session.ask("Hi", instructions="Call")
    await session.ask("Hi")
    await agent.ask("Hi")
    assert [wire.system(seen.json).split() for seen in fake.requests] == [
        ["User", "App", "Session", "Call"],
        ["User", "App", "Session"],
        ["User", "App"],
    ]


@pytest.mark.native
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
async def test_agents_md_instructs_every_session(fake, tmp_path, encoding):
    path, fake.always = Path(tmp_path, "AGENTS.md"), CHAT.reply("Ok")
    agent = fake.agent(agents_md=path)
    with pytest.raises(AgentError, match=r"AGENTS\.md"):
        await agent.create_session().ask("Hi")
    path.write_bytes(b"x" * (16 * 2**20 + 1))
    with pytest.raises(AgentError, match="limit of 16 MiB"):
        await agent.create_session().ask("Hi")
    path.write_bytes("\ufeffSoyez bref.\r\nÀ bientôt\r\n".encode(encoding))
    await agent.create_session().ask("Hi")
    assert CHAT.system(fake.requests[0].json) == "Soyez bref.\nÀ bientôt"


async def test_events_carry_the_request_and_its_reply(fake, any_method):
    events = []
    agent = fake.answer(CHAT.reply("One two")).agent(profile={"id": "p"}, on_event=events.append)
    reply = await run(agent, any_method)
    start, *tokens, end = events
    about = {"method": any_method.removesuffix("_sync"), "prompt": "Hi", "profile_id": "p"}
    assert (start.type, start.payload) == ("request:start", about)
    assert (end.type, end.payload) == ("request:end", about | {"response": reply})
    chunks = [("token", "One"), ("token", " two")] if "stream" in any_method else []
    assert [(event.type, event.payload["chunk"].text) for event in tokens] == chunks


@pytest.mark.parametrize("ending", ["failure", "abort", "aborted", "cancel"])
async def test_a_start_gets_exactly_one_error(fake, method, ending):
    events, controller = [], AbortController()
    fake.answer(plain({"error": "No"}, 400) if ending == "failure" else sse([], "hang"))
    agent = fake.agent(on_event=lambda event: events.append(event.type))
    if ending == "aborted":
        controller.abort()
    task = asyncio.create_task(run(agent, method, signal=controller.signal))
    await until(lambda: fake.requests or task.done())
    {"abort": controller.abort, "cancel": task.cancel}.get(ending, list)()
    with pytest.raises(asyncio.CancelledError if ending == "cancel" else AgentError):
        await task
    await until(lambda: len(events) > 1)
    assert events == ["request:start", "request:error"]
    assert bool(fake.requests) == (ending != "aborted")


@pytest.mark.parametrize("problem", [RuntimeError, asyncio.CancelledError])
@pytest.mark.parametrize("kind", ["sync", "async"])
async def test_a_listener_that_raises_breaks_nothing(fake, any_method, caplog, kind, problem):
    def listener(event):
        raise problem("Oops")

    async def async_listener(event):
        listener(event)

    agent = fake.agent(on_event=listener if kind == "sync" else async_listener)
    fake.answer(CHAT.reply("Ok"))
    assert (await run(agent, any_method)).text == "Ok"
    assert "Oops" in caplog.text or problem is asyncio.CancelledError


async def test_an_async_listener_has_heard_everything_when_the_call_returns(fake, any_method):
    heard = []

    async def listener(event):
        await asyncio.sleep(0.001)
        heard.append(event.type)

    await run(fake.answer(CHAT.reply("Ok")).agent(on_event=listener), any_method)
    assert heard[-1] == "request:end"


async def test_an_abort_stops_every_call_that_has_its_signal(fake, method):
    fake.always, controller = sse(CHAT.unfinished("So far"), "hang"), AbortController()
    calls = [run(fake.agent(), method, signal=controller.signal) for _ in range(3)]
    outcomes = asyncio.gather(*calls, return_exceptions=True)
    await until(lambda: len(fake.requests) == 3)
    controller.abort()
    controller.abort()
    assert [(type(error), error.text) for error in await outcomes] == [(AbortError, "So far")] * 3


async def test_an_abort_leaves_the_callers_task_uncancelled(fake, method):
    fake.answer(CHAT.reply("Ok"), sse([], "hang"))
    done, late = AbortController(), AbortController()
    await run(fake.agent(), method, signal=done.signal)
    done.abort()
    asyncio.get_running_loop().call_later(0.01, late.abort)
    with pytest.raises(AbortError):
        await run(fake.agent(), method, signal=late.signal)
    await asyncio.sleep(0.01)
    assert asyncio.current_task().cancelling() == 0


async def test_the_callers_own_timeout_stays_a_timeout(fake, method):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await run(fake.answer(sse([], "hang")).agent(), method, signal=AbortController().signal)


async def test_an_error_survives_pickling(fake):
    with pytest.raises(AgentError) as caught:
        await texts(fake.answer(sse([*CHAT.unfinished("So far"), CHAT.error])).agent().stream("Hi"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.text) == (type(caught.value), str(caught.value), "So far")
