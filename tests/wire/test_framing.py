"""However a stream is framed and split, it gives the same reply, within stated limits."""

import json

import pytest

from clientagent import AgentError, LimitError
from tests.support.server import Response, body_of, plain, sse
from tests.support.wires import CHAT, run, texts

TEXT = "Grüße 😀 line\u2028next\u0085last\x0b\x1c 日本語\r\n data: x"


def framed(events, frame):
    data = [e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events]
    return "".join(map(frame, data)).encode()


def over_lines(data):
    return "data: " + data.replace(', "', ',\ndata: "') + "\n\n"


FRAMES = {
    "lf": "data: {}\n\n".format,
    "crlf": "data: {}\r\n\r\n".format,
    "cr": "data: {}\r\r".format,
    "mixed": "data: {}\r\n\n".format,
    "no-space": "data:{}\n\n".format,
    "padded": "data:  {} \n\n".format,
    "comments": ": busy\n\n:\ndata: {}\n: more\n\n".format,
    "no-data": "event: ping\n\nid: 7\nretry: 5\n\ndata:\n\ndata\n\n\n\ndata: {}\n\n".format,
    "named-pings": "event: ping\ndata: alive\n\nevent: ping\ndata: {{}}\n\ndata: {}\n\n".format,
    "unknown-fields": "x-trace: 1\ndata: {}\nid: 3\n\n".format,
    "multi-line": over_lines,
    "multi-line-crlf": lambda data: over_lines(data).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
async def test_every_framing_reads_the_same_whole_or_a_byte_at_a_time(fake, wire, frame):
    for start in (b"", b"\xef\xbb\xbf", b"\r\n"):
        body = start + framed(wire.stream(TEXT), frame)
        for reads in ([body], [body[i : i + 1] for i in range(len(body))]):
            stream = fake.answer(Response(reads)).agent(wire).stream("Hi")
            assert "".join(await texts(stream)) == stream.reply.text == TEXT


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\n \n\r\n"])
async def test_a_plain_reply_may_be_padded_and_split(fake, wire, method, start):
    body = start + json.dumps(wire.plain(TEXT), ensure_ascii=False, indent=1).encode() + b"\n"
    fake.answer(Response([body[i : i + 1] for i in range(len(body))]))
    assert (await run(fake.agent(wire), method)).text == TEXT


async def test_the_last_event_needs_no_blank_line(fake, wire):
    fake.answer(Response([body_of(wire.stream("All here")).rstrip()]))
    assert (await run(fake.agent(wire), "stream")).text == "All here"


async def test_an_emoji_in_two_halves_is_one_character(fake, wire):
    # The deltas are "a\ud83d" and "\ude00b", and a last event repeats them side by side.
    body = body_of(wire.stream("a\ud83d \ude00b")).replace(b" \\ude00", b"\\ude00")
    stream = fake.answer(Response([body])).agent(wire).stream("Hi")
    assert await texts(stream) == ["a", "😀b"]
    assert stream.reply.text == "a😀b"


@pytest.mark.parametrize(
    ("sent", "shown"), [("a\ud83d", "a\ufffd"), ("\ude00 b", "\ufffd b"), ("\ud83d b", "\ufffd b")]
)
async def test_a_lone_half_never_reaches_the_caller(fake, wire, sent, shown):
    fake.always = wire.reply(sent, reasoning=sent)
    stream = fake.agent(wire).stream("Hi")
    assert "".join(await texts(stream)) == shown
    for reply in (stream.reply, await fake.agent(wire).ask("Hi")):
        assert (reply.text, reply.reasoning) == (shown, shown)


async def test_halves_in_a_prompt_are_sent_as_characters(fake, wire):
    await fake.answer(wire.reply("Ok")).agent(wire).ask("\ud83d\ude00 and \udce9")
    assert wire.said(fake.requests[0].json) == [("user", "😀 and \ufffd")]


async def test_one_event_of_20_mb_arrives_in_small_reads(fake, wire):
    text = "x" * 20_000_000
    body = body_of(wire.stream("MARK")).replace(b"MARK", text.encode())
    fake.answer(Response([body[i : i + 1024] for i in range(0, len(body), 1024)]))
    assert (await run(fake.agent(wire), "stream")).text == text


async def test_100_000_small_events_arrive_in_one_read(fake):
    first, word, *rest = sse(CHAT.stream("x")).reads
    fake.answer(Response([first + word * 100_000 + b"".join(rest)]))
    assert len(await texts(fake.agent().stream("Hi"))) == 100_000


ENDLESS = {
    "line": (b"data: ", b"x" * 2**20),
    "event": (b"", b"data: " + b"x" * 2**20 + b"\n"),
    "comment": (b":", b"x" * 2**20),
    "body": (b'{"a": "', b"x" * 2**20),
}


@pytest.mark.parametrize(("start", "piece"), ENDLESS.values(), ids=ENDLESS)
async def test_an_endless_event_or_body_is_refused_at_the_limit(fake, start, piece):
    fake.answer(Response([start, *[piece] * 70], end="hang"))
    with pytest.raises(LimitError, match="64 MiB"):
        await run(fake.agent(), "stream")


async def test_an_endless_error_body_is_cut_short(fake):
    fake.answer(Response([b"x" * 2**19] * 3, status=400, end="hang"))
    with pytest.raises(AgentError) as caught:
        await fake.agent().ask("Hi")
    assert caught.value.status == 400
    assert len(str(caught.value)) < 3000


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
async def test_json_nested_100_000_deep_is_an_agent_error(fake, wire, opening):
    deep = b'{"a":' + opening * 100_000
    for response in (plain(deep), plain(deep, 400), sse([b"data: " + deep + b"\n\n"])):
        with pytest.raises(AgentError):
            await run(fake.answer(response).agent(wire), "stream")
