"""Each failure says what to do, is retried only if that may help, and leaks no key."""

import asyncio
import logging
import time
import traceback
from email.utils import formatdate

import pytest

from clientagent import (
    AbortController,
    AbortError,
    AgentError,
    BadKeyError,
    BadReplyError,
    ContextTooLongError,
    IdleTimeoutError,
    NetworkError,
    NoCreditError,
    OutageError,
    ProviderError,
    RateLimitError,
    UnknownModelError,
)
from tests.support.server import KEY, Response, plain, sse
from tests.support.wires import CHAT, run, texts


def error(status, message="No", headers=None, **fields):
    return plain({"error": {"message": message, **fields}}, status, **headers or {})


AT_ONCE = {"retry_after": "0"}
PER_DAY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]
FINAL = [
    (BadKeyError, error(401)),
    (BadKeyError, error(400, details=[{"reason": "API_KEY_INVALID"}])),
    (BadKeyError, error(403, "Your API key was reported as leaked")),
    (NoCreditError, error(402)),
    (NoCreditError, error(429, type="insufficient_quota")),
    (NoCreditError, error(429, code="project_spend_limit_exceeded")),
    (NoCreditError, error(429, code="organization_usage_limit_exceeded")),
    (NoCreditError, error(429, details={"error_code": "enforced_spend_limit_reached"})),
    (NoCreditError, error(400, "Your credit balance is too low")),
    (NoCreditError, error(429, "Your prepayment credits are depleted")),
    (NoCreditError, error(429, "Quota exceeded for metric requests, limit: 0")),
    (NoCreditError, error(429, details=PER_DAY)),
    (ContextTooLongError, error(400, code="context_length_exceeded")),
    (ContextTooLongError, error(400, "prompt is too long: 300000 tokens")),
    (ContextTooLongError, error(400, "The input token count (9) exceeds the maximum")),
    (ContextTooLongError, error(400, "the request exceeds the available context size")),
    (ContextTooLongError, error(413)),
    (UnknownModelError, error(404, code="model_not_found")),
    (UnknownModelError, error(404, "model 'm' not found")),
    (BadReplyError, plain(b"404 page not found", 404)),
    (ProviderError, error(400)),
    (ProviderError, error(500, "image input is not supported", type="server_error")),
    (ProviderError, error(403, "Country not supported")),
    (ProviderError, plain({"detail": [{"msg": "Extra inputs"}]}, 422)),
    (RateLimitError, error(429, headers={"retry_after": "3600"})),
    (RateLimitError, error(429, details=[{"retryDelay": "3600s"}])),
    (OutageError, error(503, headers={"retry_after": formatdate(2**32, usegmt=True)})),
    (OutageError, error(500, headers={"x_should_retry": "false"})),
]


@pytest.mark.parametrize(("kind", "response"), FINAL)
async def test_a_final_failure_has_its_class_and_is_not_retried(fake, wire, kind, response):
    with pytest.raises(ProviderError) as caught:
        await fake.answer(response).agent(wire).ask("Hi")
    assert (type(caught.value), caught.value.status) == (kind, response.status)
    assert len(fake.requests) == 1


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, 529])
async def test_a_passing_failure_is_retried(fake, wire, method, status):
    fake.answer(error(status, headers=AT_ONCE), plain(b"<h1>Busy", status, **AT_ONCE))
    assert (await run(fake.answer(wire.reply("Ok")).agent(wire), method)).text == "Ok"
    assert len({seen.body for seen in fake.requests}) == 1


@pytest.mark.parametrize("max_retries", [0, 1, 3])
async def test_all_kinds_of_failure_share_one_budget(fake, any_method, max_retries):
    fake.answer(*(error(status, headers=AT_ONCE) for status in (429, 500, 529, 408, 429)))
    with pytest.raises(ProviderError):
        await run(fake.agent(max_retries=max_retries), any_method)
    assert len(fake.requests) == max_retries + 1


async def first_wait(fake, response, method="ask"):
    """The wait that is announced for a retry, which is then aborted."""
    controller, waits = AbortController(), []

    def listen(event):
        if event.type == "request:retry":
            waits.append(event.payload["delay"])
            controller.abort()

    with pytest.raises(AbortError):
        await run(fake.answer(response).agent(on_event=listen), method, signal=controller.signal)
    return waits[0]


@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        (error(429, headers={"retry_after": "50"}), 50),
        (error(503, headers={"retry_after": "1.5"}), 1.5),
        (error(429, headers={"retry_after_ms": "2500", "retry_after": "9"}), 2.5),
        (error(429, "Check your quota and billing", details=[{"retryDelay": "45.8s"}]), 45.8),
        (sse([{"error": {"code": "rate_limit_exceeded", "message": "Try again in 20s."}}]), 20),
    ],
)
async def test_the_wait_that_is_asked_for_is_kept_and_abortable(
    fake, any_method, response, seconds
):
    assert seconds <= await first_wait(fake, response, any_method) <= seconds * 1.25
    assert len(fake.requests) == 1


async def test_retry_after_may_be_a_date(fake):
    headers = {"retry_after": formatdate(time.time() + 40, usegmt=True)}
    assert 20 < await first_wait(fake, error(429, headers=headers)) < 50


async def test_without_a_usable_wait_there_is_backoff_with_jitter(fake):
    responses = [error(503, headers={"retry_after": v}) for v in ("", "soon", "-5", "nan", "inf")]
    responses += [Response(end="drop"), sse([{"error": {"type": "overloaded_error"}}])]
    waits = {await first_wait(fake, response) for response in responses}
    assert len(waits) == len(responses) and all(0 < wait < 2 for wait in waits)


async def test_nothing_is_retried_once_text_has_been_yielded(fake, wire):
    fake.answer(sse([*wire.unfinished("One"), {"error": {"type": "overloaded_error"}}]))
    with pytest.raises(OutageError):
        await run(fake.agent(wire), "stream")
    assert len(fake.requests) == 1


async def test_a_retry_does_not_run_a_tool_again(fake, wire, method):
    fake.answer(wire.reply(calls=[("c1", "pay", {})]), error(500, headers=AT_ONCE))
    agent, ran = fake.answer(wire.reply("Paid")).agent(wire), []
    agent.register_tool("pay", lambda input: ran.append(input))
    assert (await run(agent, method)).text == "Paid"
    assert ran == [{}]


@pytest.mark.parametrize("words", ["", "One two"])
async def test_a_silent_server_times_out_and_is_not_asked_again(fake, any_method, words):
    fake.answer(sse(CHAT.unfinished(words) if words else [], "hang"))
    with pytest.raises(IdleTimeoutError, match="timeout") as caught:
        await run(fake.agent(timeout=0.01), any_method)
    assert (caught.value.text, len(fake.requests)) == (words, 1)


async def test_a_slow_live_stream_is_never_cut(fake):
    fake.answer(sse([*[0.01, b": busy\n\n"] * 40, *CHAT.stream("At last")]))
    assert (await run(fake.agent(timeout=0.2), "stream")).text == "At last"


async def test_a_slow_reader_or_tool_is_not_the_servers_silence(fake):
    fake.answer(CHAT.reply("word " * 2000, [("c1", "nap", {})]), CHAT.reply("Done"))
    agent = fake.agent(timeout=0.01)
    agent.register_tool("nap", lambda input: asyncio.sleep(0.1))
    chunks = aiter(agent.stream("Hi"))
    await anext(chunks)
    await asyncio.sleep(0.1)
    assert (await texts(chunks))[-1] == "Done"


ECHOES = {
    "401": lambda secret: error(401, f"Incorrect API key provided: {secret}"),
    "code": lambda secret: error(400, code=secret),
    "retried": lambda secret: error(500, f"Bearer {secret}", headers=AT_ONCE),
    "page": lambda secret: plain(f"<pre>authorization: {secret}</pre>".encode()),
    "stream": lambda secret: sse([{"error": {"message": secret}}]),
    "garbled": lambda secret: sse([f'{{"key": "{secret}']),
    "no-reply": lambda secret: plain({"headers": {"key": secret}}),
    "at-the-cut": lambda secret: error(400, "x" * 1985 + secret),
    "redirect": lambda secret: Response([], 302, {"location": f"https://b.invalid/{secret}"}),
    "dropped": lambda _: Response(end="cut"),
}
PLACES = {
    "key": {},
    "header": {"api_key": "", "headers": {"X-Token": f"Token {KEY}"}},
    "query": {"api_key": "", "base_url": f"https://fake.invalid/v1?key={KEY}"},
    "password": {"api_key": "", "base_url": f"https://me:{KEY}@fake.invalid/v1"},
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
@pytest.mark.parametrize("profile", PLACES.values(), ids=PLACES)
async def test_a_secret_is_in_no_error_event_log_or_repr(fake, method, caplog, echo, profile):
    caplog.set_level(logging.DEBUG)
    fake.always, events = echo(KEY), []
    agent = fake.agent(profile=profile, on_event=events.append)
    with pytest.raises((ProviderError, NetworkError)) as caught:
        await run(agent, method)
    shown = [*traceback.format_exception(caught.value), caplog.text, vars(caught.value), events]
    shown += [agent, agent.get_active_profile(), agent.create_session(), agent.stream("Hi")]
    assert KEY[:14] not in repr(shown)


async def test_a_bad_key_error_names_provider_profile_and_remedy(fake):
    profile = {"id": "work", "provider": "groq", "base_url": None}
    with pytest.raises(AgentError, match=r"Groq.*'work' \(401\).*https://console.groq.com/keys"):
        await fake.answer(error(401)).agent(profile=profile).ask("Hi")
