"""Files given with a prompt, and returned by tools."""

import base64
import json
import re

import pytest

from clientagent import Attachment, InputError, LimitError, ToolOutput
from clientagent.core import attachments
from tests.support.server import plain
from tests.support.shared import need, recorded
from tests.support.wires import ANTHROPIC, CHAT, GEMINI, RESPONSES, WIRES, run

PNG, PDF, WAV = b"\x89PNG\r\n\x1a\n pixels", b"%PDF-1.4 pages", b"RIFF\0\0\0\0WAVEfmt "
FILE_REQUESTS = [
    case for case in recorded("requests.jsonl") if not case or re.search("-(image|pdf)-", case.id)
]


def encoded(data):
    return base64.b64encode(data)


def outline(value):
    """The names and the kinds in a piece of a request. Google takes two spellings of a name."""
    if isinstance(value, dict):
        return {
            k.replace("_", "").lower(): v if k == "type" else outline(v) for k, v in value.items()
        }
    return "data:" if str(value).startswith("data:") else type(value)


def last_part(body):
    message = (body.get("messages") or body.get("input") or body["contents"])[-1]
    return (message.get("content") or message["parts"])[-1]


@pytest.mark.parametrize("case", FILE_REQUESTS)
async def test_a_file_has_the_shape_that_providers_accepted(fake, case):
    need(case)
    wire, file = WIRES[case["wire"]], PNG if "image" in case["id"] else PDF
    agent = fake.answer(wire.reply("Ok")).agent(wire, {"provider": case["vendor"]})
    await agent.ask("Hi", attachments=[file])
    assert outline(last_part(fake.requests[0].json)) == outline(last_part(case["body"]))


async def test_paths_bytes_and_data_urls_are_sent_and_stay(fake, wire, method, tmp_path):
    (tmp_path / "scan.JPG").write_bytes(PDF)
    fake.always = wire.reply("Ok")
    session = fake.agent(wire).create_session()
    given = [str(tmp_path / "scan.JPG"), PNG, f"data:image/png;base64,{encoded(PNG).decode()}"]
    await run(session, method, attachments=given, context="Today")
    await session.ask("More")
    for seen in fake.requests:
        assert (seen.body.count(encoded(PDF)), seen.body.count(encoded(PNG))) == (1, 2)
        assert b"application/pdf" in seen.body and b"jpeg" not in seen.body
    assert session.get_history()[0] == {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    "saved",
    ["é\nb".encode(), "é\rb".encode()]
    + ["\ufeffé\r\nb".encode(e) for e in ("utf-8", "utf-16-le", "utf-16-be")],
)
async def test_text_is_the_same_however_it_was_saved(fake, wire, tmp_path, saved):
    (tmp_path / "notes.md").write_bytes(saved)
    agent = fake.answer(wire.reply("Ok")).agent(wire)
    await agent.ask("Hi", attachments=[tmp_path / "notes.md"])
    assert wire.said(fake.requests[0].json) == [("user", "Hi\n\n[Attachment: notes.md]\né\nb")]


async def test_audio_goes_only_where_the_wire_carries_it(fake, wire):
    agent = fake.answer(wire.reply("Ok")).agent(wire)
    if wire in (CHAT, GEMINI):
        await agent.ask("Hi", attachments=[WAV])
        assert encoded(WAV) in fake.requests[0].body
    else:
        with pytest.raises(InputError, match="can't be sent audio/wav"):
            await agent.ask("Hi", attachments=[WAV])
        assert not fake.requests


async def test_the_next_provider_is_told_of_a_file_that_it_cannot_get(fake):
    session = fake.answer(CHAT.reply("Ok"), ANTHROPIC.reply("Ok")).agent().create_session()
    await session.ask("Hi", attachments=[WAV])
    await session.ask("More", profile=fake.profile(ANTHROPIC))
    assert "audio/wav, which you can't be sent" in ANTHROPIC.said(fake.requests[1].json)[0][1]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["missing.png"], "Can't read the attachment missing.png"),
        ([b""], "is empty"),
        (["".encode("utf-8-sig")], "is empty"),
        (["".encode("utf-16")], "is empty"),
        (["é".encode("utf-16")[:-1]], "save it as UTF-8"),
        (["é".encode("utf-32")], "save it as UTF-8"),
        (["é".encode("cp1252")], "save it as UTF-8"),
        ([b"PK\x03\x04\0\0"], "not an image, a PDF, audio"),
        ([5], "not int"),
        (["https://"], "address is not valid"),
        ("photo.png", "must be a list"),
    ],
)
async def test_a_bad_attachment_is_named(fake, given, words):
    with pytest.raises(InputError, match=words):
        await fake.agent().ask("Hi", attachments=given)
    assert not fake.requests


async def test_the_limit_counts_all_files_together(fake, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_ATTACHMENT_BYTES", 20)
    with pytest.raises(LimitError):
        await fake.agent().ask("Hi", attachments=[PNG, PNG])


@pytest.mark.parametrize("wire", [CHAT, RESPONSES, ANTHROPIC])
async def test_a_public_url_is_left_to_the_provider(fake, wire):
    url = "https://files.invalid/cat.PNG?size=2"
    await fake.answer(wire.reply("Ok")).agent(wire).ask("Hi", attachments=[url])
    assert json.dumps(url).encode() in fake.requests[0].body


@pytest.mark.parametrize(
    ("wire", "url"),
    [
        (GEMINI, "https://files.invalid/cat.png"),
        (CHAT, "https://files.invalid/cat"),
        (CHAT, "https://files.invalid/cat.png?X-Amz-Signature=password"),
        (CHAT, "http://127.0.0.1:9/cat.png"),
        (CHAT, "https://me:password@files.invalid/cat.png"),
    ],
)
async def test_any_other_url_is_fetched_without_the_key(fake, wire, url):
    fake.answer(plain(b"", 302, location="https://cdn.invalid/1"), plain(PNG), wire.reply("Ok"))
    await fake.agent(wire).ask("Hi", attachments=[url])
    assert [(seen.path, seen.headers) for seen in fake.requests[:2]] == [
        (url, {}),
        ("https://cdn.invalid/1", {}),
    ]
    assert encoded(PNG) in fake.requests[2].body and b"password" not in fake.requests[2].body


@pytest.mark.parametrize("answer", [plain(b"", 404), plain(b"", 302, location="http://10.0.0.1/")])
async def test_a_failed_or_misleading_download_is_an_error(fake, answer):
    with pytest.raises(InputError, match="Can't fetch the attachment"):
        await fake.answer(answer).agent().ask("Hi", attachments=["https://files.invalid/a"])
    assert len(fake.requests) == 1


async def test_a_tool_can_return_an_image(fake, wire):
    fake.answer(wire.reply(calls=[("c1", "look", {})]), plain(wire.plain("Ok")))
    agent = fake.agent(wire)
    agent.register_tool("look", lambda: ToolOutput("A cat", (Attachment("image/png", PNG),)))
    await agent.ask("Hi")
    assert encoded(PNG) in fake.requests[1].body and b"A cat" in fake.requests[1].body


@pytest.mark.parametrize(
    ("file", "seen"),
    [
        (Attachment(data=PNG), encoded(PNG)),
        (Attachment("text/csv", b"a;b\r\n"), b"a;b\\n"),
        (Attachment("text/plain", b"\xff\0"), b"can't be sent"),
        ("cat.png", b"str is not an Attachment"),
    ],
)
async def test_a_tools_file_is_read_as_any_other_and_the_session_resumes(fake, file, seen):
    agent = fake.answer(CHAT.reply(calls=[("c1", "look", {})]), CHAT.reply("Ok")).agent()
    agent.register_tool("look", lambda: ToolOutput("Here", (file,)))
    session = agent.create_session()
    await session.ask("Hi")
    assert seen in fake.requests[1].body
    assert agent.create_session(session.to_json()).to_json() == session.to_json()


@pytest.mark.parametrize(
    "digits", ["iVBORw0KGgr7//4=", "iVBORw0KGgr7__4", "iVBORw0K\nGgr7%2F/4%3D"]
)
async def test_a_data_url_in_any_spelling_keeps_its_bytes(fake, digits):
    await fake.answer(CHAT.reply("Ok")).agent().ask("Hi", attachments=[f"data:;BASE64,{digits}"])
    assert b"data:image/png;base64,iVBORw0KGgr7//4=" in fake.requests[0].body


async def test_only_a_tilde_on_its_own_is_the_home_folder(fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "~$draft.txt").write_text("Words")
    given = ["~$draft.txt", "~/~$draft.txt"]
    await fake.answer(CHAT.reply("Ok")).agent().ask("Hi", attachments=given)
    assert fake.requests[0].body.count(b"Words") == 2


async def test_an_attachment_made_by_hand(fake):
    await fake.answer(CHAT.reply("Ok")).agent().ask("Hi", attachments=[Attachment(None, b"Words")])
    assert b"Words" in fake.requests[0].body
    with pytest.raises(TypeError, match="bytes, not str"):
        Attachment("image/png", "iVBORw0KGgo=")
