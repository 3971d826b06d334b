"""The native transport on real sockets: reuse, redirects, proxies and certificates.

Every server and proxy is one of the test's own on 127.0.0.1, which every name resolves to.
"""

import asyncio
import base64
import gzip
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from urllib.parse import parse_qs

import aiohttp
import pytest
import trustme

from clientagent import (
    BadKeyError,
    BadReplyError,
    CutOffError,
    HttpTransport,
    IdleTimeoutError,
    LimitError,
    NetworkError,
)
from tests.support.server import KEY, Response, Server, body_of, plain, sse, until
from tests.support.wires import CHAT, run

pytestmark = pytest.mark.native


@pytest.fixture(autouse=True)
def closed_world(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


@pytest.fixture
def secure(authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("model.test", "127.0.0.1").configure_cert(context)
    with Server(context) as server:
        server.url, server.always = f"https://model.test:{server.port}", CHAT.reply("Ok")
        yield server


class Proxy(Server):
    """Tunnels each CONNECT to one port, and keeps the request's head."""

    def __init__(self, port):
        super().__init__()
        self.target, self.heads = ("127.0.0.1", port), []

    def _exchange(self, connection, file):
        self.heads.append(b"".join(iter(file.readline, b"\r\n")).decode())
        with socket.create_connection(self.target) as upstream:
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {connection: upstream, upstream: connection}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        return False


@pytest.fixture
def proxy(secure):
    with Proxy(secure.port) as proxy:
        yield proxy


class Raw(Server):
    """Answers each request with these very bytes, and closes."""

    def __init__(self, answer):
        super().__init__()
        self.bytes = answer

    def _exchange(self, connection, file):
        connection.recv(65536)
        connection.sendall(self.bytes)
        connection.shutdown(socket.SHUT_WR)
        with suppress(OSError):
            file.read()
        return False


async def test_requests_reuse_one_connection(server, wire, any_method):
    server.answer(plain({}, 500, retry_after="0"))
    server.always, agent = wire.reply("One two"), server.agent(wire)
    for _ in range(3):
        assert (await run(agent, any_method)).text == "One two"
    assert server.connections == 1


async def test_closing_the_agent_closes_its_connection(server):
    server.always = CHAT.reply("Ok")
    async with server.agent() as agent:
        await agent.ask("Hi")
        assert server.open
    await until(lambda: not server.open, 3)
    assert (await agent.ask("Hi")).text == "Ok"


async def test_a_stale_connection_is_replaced(server, method):
    server.answer(CHAT.reply("Ok"), Response(end="drop"))
    server.always, agent = CHAT.reply("Ok"), server.agent()
    await run(agent, method)
    assert (await run(agent, method)).text == "Ok"
    server.hang_up()
    assert (await run(agent, method)).text == "Ok"


async def test_a_refused_connection_is_retried_and_names_the_address(server):
    events = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        agent = server.agent(
            profile={"base_url": f"{url}?k={KEY}"}, max_retries=1, on_event=events.append
        )
        with pytest.raises(NetworkError, match=url) as caught:
            await agent.ask("Hi")
    assert [event.type for event in events].count("request:retry") == 1
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


async def test_a_timeout_after_sending_closes_and_is_not_retried(server, method):
    server.always = sse([], "hang")
    with pytest.raises(IdleTimeoutError):
        await run(server.agent(timeout=0.1), method)
    await until(lambda: not server.open, 3)
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_to_another_origin_is_not_followed(server, wire, status):
    with Server() as other:
        server.answer(Response([], status, {"location": f"{other.url}/v1"}))
        with pytest.raises(BadReplyError, match=other.url):
            await server.agent(wire).ask("Hi")
        assert other.connections == 0


async def test_a_redirect_within_the_origin_is_followed_but_not_for_ever(server):
    server.always = Response([b"Moved"], 308, {"location": "/new"})
    server.answer(server.always, CHAT.reply("Ok"))
    assert (await server.agent().ask("Hi")).text == "Ok"
    first, second = server.requests
    assert (second.path, second.body, second.headers) == ("/new", first.body, first.headers)
    with pytest.raises(BadReplyError):
        await server.agent().ask("Hi")


async def test_a_query_keeps_its_meaning(server):
    query = "?sig=a%2Fb%2Bc%3D&at=1%3A2"
    await server.answer(CHAT.reply("Ok")).agent(profile={"base_url": server.url + query}).ask("Hi")
    assert parse_qs(server.requests[0].path.partition("?")[2]) == parse_qs(query[1:])


async def test_neither_netrc_nor_a_cookie_adds_to_a_request(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.always = plain(CHAT.plain("Ok"), set_cookie="who=first")
    for key in (KEY, ""):
        await server.agent(
            profile={"api_key": key, "base_url": f"http://model.test:{server.port}"}
        ).ask("Hi")
    assert [seen.headers.get("authorization") for seen in server.requests] == [
        f"Bearer {KEY}",
        None,
    ]
    assert "cookie" not in server.requests[1].headers


@pytest.mark.filterwarnings("error")
async def test_a_large_request_is_sent_whole(server):
    await server.answer(CHAT.reply("Ok")).agent().ask("x" * 5_000_000)
    assert CHAT.said(server.requests[0].json) == [("user", "x" * 5_000_000)]


async def test_a_compressed_reply_is_read_within_the_same_limit(server):
    for body in (json.dumps(CHAT.plain("Ok")).encode(), b"{" + b" " * 2**27):
        server.answer(plain(gzip.compress(body, 1), content_encoding="gzip"))
    assert (await server.agent().ask("Hi")).text == "Ok"
    with pytest.raises(LimitError):
        await server.agent().ask("Hi")


HEAD, BEGUN = b"HTTP/1.1 200 OK\r\n", body_of(CHAT.unfinished("So far"))


@pytest.mark.parametrize(
    "answer",
    [
        HEAD + b"\r\n" + BEGUN,
        HEAD + b"content-length: 9999\r\n\r\n" + BEGUN,
        HEAD + b"transfer-encoding: chunked\r\n\r\n270f\r\n" + BEGUN,
        HEAD + b"content-encoding: gzip\r\n\r\n" + gzip.compress(BEGUN)[:-8],
    ],
    ids=["close", "length", "chunked", "gzip"],
)
async def test_a_cut_in_any_framing_of_http_keeps_the_text_and_fails(answer):
    with Raw(answer) as raw, pytest.raises(CutOffError) as caught:
        await run(raw.agent(), "stream")
    assert caught.value.text == "So far"


@pytest.mark.parametrize(
    "answer",
    [
        b"SSH-2.0-OpenSSH\r\n\r\n",
        HEAD + b"content-le",
        HEAD + b"transfer-encoding: chunked\r\n\r\nxyz\r\n",
        HEAD + b"content-encoding: gzip\r\n\r\nplain words",
        HEAD + b"content-encoding: br\r\n\r\nplain words",
        b"HTTP/1.1 307 X\r\nlocation: http://[\r\n\r\n",
    ],
    ids=range(6),
)
async def test_an_answer_that_is_not_http_is_a_network_error(answer):
    with Raw(answer) as raw, pytest.raises(NetworkError) as caught:
        await raw.agent(max_retries=0).ask("Hi")
    assert KEY not in "".join(traceback.format_exception(caught.value))


LARGE = b"\x89PNG" + bytes(range(256)) * 2**16


async def test_a_large_body_arrives_whole_after_a_redirect(secure, ca_file):
    secure.answer(plain({}, 307, location="/moved"))
    await secure.agent(transport=HttpTransport(ca_file=ca_file)).ask("Hi", attachments=[LARGE])
    assert [base64.b64encode(LARGE) in seen.body for seen in secure.requests] == [True, True]


@pytest.mark.parametrize("answers", [True, False])
async def test_a_server_may_hang_up_in_mid_upload(secure, ca_file, monkeypatch, caplog, answers):
    gone, write = threading.Event(), aiohttp.http.StreamWriter.write

    def refuse(connection, file):
        file.readline()
        if answers:
            connection.sendall(b"HTTP/1.1 401 X\r\ncontent-length: 4\r\n\r\nNope")
        file.close()
        connection.close()
        gone.set()

    async def write_until_gone(*args):
        await write(*args)
        gone.wait(10)

    monkeypatch.setattr(secure, "_exchange", refuse)
    monkeypatch.setattr(aiohttp.http.StreamWriter, "write", write_until_gone)
    agent = secure.agent(transport=HttpTransport(ca_file=ca_file), max_retries=0)
    error, words = (BadKeyError, "Nope") if answers else (NetworkError, r"size \(21 MiB")
    with pytest.raises(error, match=words):
        await agent.ask("Hi", attachments=[LARGE])
    assert not caplog.records


async def test_a_stopped_upload_closes_a_socket_that_nobody_reads(server, monkeypatch):
    done, transports, write = threading.Event(), [], aiohttp.http.StreamWriter.write

    def noted(writer, chunk):
        transports.append(writer.transport)
        return write(writer, chunk)

    monkeypatch.setattr(server, "_exchange", lambda *_: not done.wait(30))
    monkeypatch.setattr(aiohttp.http.StreamWriter, "write", noted)
    asking = asyncio.create_task(server.agent().ask("Hi", attachments=[LARGE]))
    await until(lambda: transports and transports[0].get_write_buffer_size())
    ours = transports[0].get_extra_info("socket")
    asking.cancel()
    await until(lambda: ours.fileno() == -1)
    done.set()
    assert asking.cancelled()


async def test_an_unknown_authority_is_refused_with_the_remedy(secure):
    with pytest.raises(NetworkError, match="SSL_CERT_FILE") as caught:
        await secure.agent().ask("Hi")
    assert (caught.value.cause, secure.connections, secure.requests) == ("tls", 1, [])


async def test_an_authority_can_be_named(secure, ca_file, monkeypatch):
    assert (await secure.agent(transport=HttpTransport(ca_file=ca_file)).ask("Hi")).text == "Ok"
    with pytest.raises(NetworkError, match="not trusted"):
        await secure.agent().ask("Hi")
    monkeypatch.setenv("SSL_CERT_FILE", ca_file)
    assert (await secure.agent().ask("Hi")).text == "Ok"
    with pytest.raises(NetworkError, match="not trusted"):
        await secure.agent(profile={"base_url": f"https://other.test:{secure.port}"}).ask("Hi")
    monkeypatch.setenv("SSL_CERT_FILE", ca_file + ".missing")
    with pytest.raises(NetworkError, match=r"ca\.pem\.missing"):
        await secure.agent().ask("Hi")


UNCLOSED = """
import asyncio, json, sys, clientagent
agent = clientagent.create_agent(json.loads(sys.argv[1]))
for _ in range(2):
    loop = asyncio.new_event_loop()
    print(loop.run_until_complete(agent.ask("Hi")))
    loop.close()
print(asyncio.run(agent.ask("Hi")), agent.ask_sync("Hi"))
"""


def test_open_tls_connections_end_without_a_warning(secure, ca_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", ca_file)
    profile = secure.profile(base_url=f"https://127.0.0.1:{secure.port}")
    command = [sys.executable, "-Wdefault", "-c", UNCLOSED, json.dumps(profile)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["Ok"] * 4, "")


async def test_https_to_a_plain_server_says_so():
    with Raw(b"HTTP/1.1 400 X\r\n\r\n") as raw, pytest.raises(NetworkError, match="http://"):
        await raw.agent(profile={"base_url": f"https://127.0.0.1:{raw.port}"}).ask("Hi")


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", None])
@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_a_proxy_gets_its_password_and_not_the_key(
    secure, proxy, ca_file, monkeypatch, variable, scheme
):
    address = f"{scheme}me:p%40ss@127.0.0.1:{proxy.port}"
    if variable:
        monkeypatch.setenv(variable, address)
    transport = HttpTransport(ca_file=ca_file, proxy=None if variable else address)
    assert (await run(secure.agent(transport=transport), "stream")).text == "Ok"
    [head] = proxy.heads
    assert head.startswith(f"CONNECT model.test:{secure.port} ")
    assert base64.b64encode(b"me:p@ss").decode() in head and KEY not in head
    assert "proxy-authorization" not in secure.requests[0].headers


@pytest.mark.parametrize("no_proxy", ["model.test", "a.test, .test", "*", "MODEL.test:{}"])
async def test_no_proxy_is_honoured(secure, proxy, ca_file, monkeypatch, no_proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy.format(secure.port))
    await secure.agent(transport=HttpTransport(ca_file=ca_file)).ask("Hi")
    assert (proxy.connections, len(secure.requests)) == (0, 1)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST.", "app.localhost"])
async def test_loopback_never_goes_by_proxy(server, monkeypatch, host):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        proxy.always, server.always = CHAT.reply("Proxied"), CHAT.reply("Direct")
        for name, route in ((host, "Direct"), ("model.test", "Proxied")):
            agent = server.agent(profile={"base_url": f"http://{name}:{server.port}"})
            assert (await agent.ask("Hi")).text == route


@pytest.mark.parametrize(("scheme", "words"), [("http", "407"), ("socks5", "HTTP proxy")])
async def test_a_failing_proxy_is_named_without_its_password(secure, monkeypatch, scheme, words):
    with Raw(b"HTTP/1.1 407 X\r\n\r\n") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:{KEY}@127.0.0.1:{proxy.port}")
        with pytest.raises(NetworkError, match=f"{proxy.port}.*{words}") as caught:
            await secure.agent().ask("Hi")
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert caught.value.cause == "proxy"


async def test_a_proxy_that_is_down_is_the_cause(secure):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        transport = HttpTransport(proxy=f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(NetworkError, match="proxy is running") as caught:
            await secure.agent(transport=transport, max_retries=0).ask("Hi")
    assert caught.value.cause == "proxy"
