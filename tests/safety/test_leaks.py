"""Secrets are planted, every feature and failure is run, and all that comes out is searched."""

import base64
import json
import logging
import pickle
import traceback
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from clientagent import AgentError, cli, create_agent
from tests.mcp.servers import Guarded, answer, consent, text
from tests.support.server import Response, Server, plain, sse
from tests.support.wires import CHAT, run

pytestmark = pytest.mark.native

# Each has this mark, and so have the tokens that `Guarded` hands out.
MARK = "-secret-"
KEY, HEADER, QUERY, PASSWORD = (f"{name}{MARK}0123456789" for name in ("sk", "hd", "qr", "pw"))
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
CALL = [("c1", "look", {})]


class Search:
    """Collects what an app, its user or a third party could come to see."""

    def __init__(self):
        self.seen = []

    def add(self, *things):
        self.seen += [shown(thing) for thing in things for shown in (str, repr)]

    @contextmanager
    def failing(self):
        with pytest.raises(AgentError) as caught:
            yield
        self.add(pickle.dumps(error := caught.value), *traceback.format_exception(error))
        while error is not None:  # Error trackers follow even a context that is not printed.
            self.add(error, vars(error))
            error = error.__cause__ or error.__context__

    def found(self):
        places = ((seen, max(seen.find(MARK), seen.find(LOGIN))) for seen in self.seen)
        return [seen[max(0, at - 200) : at + 30] for seen, at in places if at >= 0]


@pytest.fixture
def search(caplog, monkeypatch):
    exporter, provider, search = InMemorySpanExporter(), TracerProvider(), Search()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    caplog.set_level(logging.DEBUG)
    yield search
    search.add(*map(logging.Formatter().format, caplog.get_records("call")))
    search.add(*(span.to_json() for span in exporter.get_finished_spans()))
    assert not search.found()


@pytest.fixture
def stranger(search):
    """A server at another origin."""
    with Server() as other:
        yield other
    search.add(*other.requests)


def planted(server, wire, search, password=False, **options):
    url = f"{server.url}/v1?token={QUERY}"
    profile = server.profile(wire, api_key=KEY, base_url=url, headers={"X-Gateway-Auth": HEADER})
    if password:
        profile |= {"api_key": "", "base_url": url.replace("//", f"//me:{PASSWORD}@")}
    agent = create_agent(on_event=search.add, telemetry="content", max_retries=1, **options)
    search.add(agent.save_profile("work", profile), agent, vars(agent))
    agent.set_active_profile("work")
    return agent


def echo(seen):
    return f"{seen.path} {seen.headers}"


def failures(wire, stranger):
    """Ways to fail, each of which repeats all that it was sent if it can."""
    statuses = (200, 400, 401, 402, 404, 413, 429, 500)
    return [
        *(
            lambda seen, status=status: plain(
                {"error": {"message": echo(seen), "code": echo(seen)}}, status, retry_after="0"
            )
            for status in statuses
        ),
        lambda seen: plain(f"<html>{echo(seen)}</html>".encode()),
        lambda seen: plain(f'{{"cut": "{echo(seen)}'.encode()),
        lambda seen: plain({"choices": echo(seen), "content": 5, "candidates": 5}),
        lambda seen: sse([*wire.unfinished("So"), {"type": "error", "error": echo(seen)}]),
        lambda seen: sse(["{" + echo(seen)]),
        lambda seen: plain(b"", 307, location=stranger.url + seen.path),
        lambda seen: Response(headers={"Bad header": echo(seen)}),
        lambda seen: Response([echo(seen).encode()], headers={"content-encoding": "gzip"}),
        sse(wire.unfinished("So"), "cut"),
    ]


def test_the_search_finds_what_is_hidden_in_a_chain():
    search, error = Search(), AgentError("Harmless")
    error.__context__ = OSError()
    error.__context__.sent = LOGIN
    with search.failing():
        raise error
    assert search.found()


@pytest.mark.parametrize("password", [False, True], ids=["key", "password"])
async def test_no_failure_shows_a_secret(server, stranger, wire, method, search, password):
    agent = planted(server, wire, search, password)
    for server.always in failures(wire, stranger):
        with search.failing():
            await run(agent, method)
        if method == "ask":
            search.add(await agent.check())
            with search.failing():
                await agent.list_models()
    sent = echo(server.requests[0])
    assert HEADER in sent and QUERY in sent and (LOGIN if password else KEY) in sent


async def test_nor_does_a_server_that_is_silent_or_gone(search):
    with Server() as server:
        server.always = Response(end="hang")
        agent = planted(server, CHAT, search, password=True, timeout=0.1)
        with search.failing():
            await agent.ask("Hi")
    search.add(await agent.check())
    with search.failing():
        await agent.list_models()


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": f"{KEY}\0"},
        {"api_key": [KEY]},
        {"api_key_env": KEY, "api_key": ""},
        {"headers": {"X-Key": f"{HEADER}\nmore"}},
        {"headers": {f"X-Key: {HEADER}": ""}},
        {"headers": f"X-Key: {HEADER}"},
        {"base_url": f"htp://me:{PASSWORD}@fake.invalid/?token={QUERY}"},
        {"base_url": f"https://me:{quote(PASSWORD)}/@fake.invalid:port"},
        {"base_url": f"https://me:{PASSWORD}@fake.invalid"},
        {"apikey ": KEY},
    ],
    ids=range(10),
)
async def test_nor_does_a_mistake_in_the_settings(fake, search, fields):
    fake.always = plain({"error": "No"}, 401)
    with search.failing():
        await fake.agent(profile=fields).ask("Hi")


async def test_nor_does_a_key_given_in_place_of_a_profile(search):
    with search.failing():
        await create_agent(KEY).ask("Hi")


@pytest.mark.parametrize("damage", [lambda s: s[:-9], lambda s: s.replace("work", "\udce9")])
def test_nor_does_a_damaged_file(server, search, home, damage):
    agent = planted(server, CHAT, search)
    damaged = damage(agent.export_profiles(include_secrets=True)).encode(errors="surrogateescape")
    with search.failing():
        agent.import_profiles(damaged)
    with search.failing():
        agent.create_session(damaged)
    next(home.glob("*.json")).write_bytes(damaged)
    with search.failing():
        create_agent().list_profiles()


async def test_no_feature_shows_a_secret(server, stranger, wire, any_method, search):
    spare = stranger.profile(CHAT, api_key="")
    agent = planted(server, wire, search, fallback=[spare], approve=search.add)
    agent.register_tool("look", lambda: 1, approve=lambda call: True)
    server.answer(wire.reply(calls=CALL), *[failures(wire, stranger)[7]] * 2)
    stranger.answer(plain(b"Notes"), CHAT.reply("No JSON"), CHAT.reply("[1]"))
    session = agent.create_session(token_budget=999, token_cap=999)
    reply = await run(session, any_method, output=list[int], attachments=[stranger.url])
    assert reply.output == [1]
    search.add(reply, reply.steps, pickle.dumps(reply), session.to_json(), session.get_history())
    search.add(agent.export_profiles(), agent.list_profiles(), agent.get_active_profile())


async def test_what_is_said_aloud_is_neither_saved_nor_traced(server, wire, search):
    planted(server, wire, search)
    agent = create_agent(telemetry="content")
    agent.register_tool("look", lambda: f"{KEY} {HEADER} {QUERY}")
    server.answer(wire.reply(calls=CALL), lambda seen: wire.reply(echo(seen))(seen))
    session = agent.create_session()
    assert HEADER in (await session.ask("Hi", attachments=[KEY.encode()])).text
    [_, file] = json.loads(session.to_json())["messages"][0]["parts"]
    search.add(session.to_json(), base64.b64decode(file["data"]))


@pytest.mark.parametrize(
    "refusal",
    [
        lambda seen: plain(echo(seen).encode(), 500),
        lambda seen: plain({"id": seen.json["id"], "error": {"code": 1, "message": echo(seen)}}),
        lambda seen: plain(answer(seen, isError=True, **text(echo(seen)))),
    ],
    ids=["status", "error", "result"],
)
async def test_an_mcp_token_stays_with_its_server(server, stranger, search, refusal):
    mcp = Guarded(server)
    mcp.on["tools/call"] = refusal
    profile = stranger.profile(api_key="", enabled_mcp_servers=["s"])
    agent = create_agent(profile, on_event=search.add, telemetry="content", open_url=consent)
    search.add(agent.save_mcp_server("s", {"url": mcp.url, "headers": {"X-Key": HEADER}}))
    await agent.login_mcp("s")
    stranger.answer(CHAT.reply(calls=[("c1", "echo", {})]), CHAT.reply("Ok"))
    session = agent.create_session()
    reply = await session.ask("Hi")
    assert "[hidden]" in reply.steps[0].tool_results[0].content
    search.add(reply.steps, session.to_json(), agent.export_profiles())
    await agent.aclose()


def test_the_command_shows_no_secret(server, stranger, search, home):
    def command(line, stdin=""):
        done = CliRunner().invoke(cli.group, line.split(), stdin)
        search.add(done.output, done.exception)
        return done.exit_code

    server_entry = {"url": f"{server.url}/mcp?token={QUERY}", "headers": {"X-Key": HEADER}}
    planted(server, CHAT, search).save_mcp_server("s", server_entry)
    for line in ("profiles", "profiles show", "profiles export", "mcp list", "mcp enable s"):
        assert command(line, "y\n") == 0
    for server.always in failures(CHAT, stranger):
        for line in ("ask Hi", "ask --json Hi", "doctor", "models", "mcp tools s"):
            assert command(line)
    server.always = CHAT.reply("Ok")
    assert command("chat", f"Is {KEY} right?\n") == 0
    [chat] = home.glob("*/*.json")
    search.add(chat.read_text())
