"""What a caller attaches, as an `Attachment` of a known kind. The bytes decide, not the name."""

import base64
import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urljoin, urlsplit

from clientagent import urls
from clientagent.errors import InputError, LimitError, ToolError
from clientagent.fetching import Link, fetch
from clientagent.messages import Attachment
from clientagent.ports import Request
from clientagent.wire.jsontext import mend
from clientagent.wire.plaintext import decode_text

Attachable: TypeAlias = str | os.PathLike[str] | bytes | Attachment

MAX_ATTACHMENT_BYTES = 100 * 2**20
_MAX_REDIRECTS = 5
# What some wire carries: its type, the endings of its names, and how its bytes begin.
_KINDS = (
    ("image/png", (".png",), rb"\x89PNG"),
    ("image/jpeg", (".jpg", ".jpeg"), rb"\xff\xd8\xff"),
    ("image/gif", (".gif",), rb"GIF8[79]a"),
    ("image/webp", (".webp",), rb"RIFF....WEBP"),
    ("image/heic", (".heic",), rb"....ftyp(hei[cx]|mif1)"),
    ("application/pdf", (".pdf",), rb"(\xef\xbb\xbf)?\s*%PDF-"),
    ("audio/wav", (".wav",), rb"RIFF....WAVE"),
    ("audio/mpeg", (".mp3",), rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    ("audio/ogg", (".ogg", ".oga"), rb"OggS\x00"),
    ("audio/flac", (".flac",), rb"fLaC[\x00\x80]"),
    ("audio/mp4", (".m4a",), rb"....ftypM4A "),
    ("audio/aac", (".aac",), rb"\xff[\xf1\xf9]"),
)


async def gather(
    given: Sequence[Attachable], link: Link, carries: Callable[[Attachment], bool]
) -> tuple[Attachment, ...]:
    """Read each one. A URL stays a URL if the provider can fetch it, and is fetched if not."""
    found = []
    size = 0
    for item in given:
        attachment = await _located(item, link)
        if attachment.url and not (carries(attachment) and _is_public(attachment.url)):
            attachment = await _downloaded(attachment, link)
        if (size := size + len(attachment.data)) > MAX_ATTACHMENT_BYTES:
            raise LimitError(
                f"The attachments are larger than the limit of {MAX_ATTACHMENT_BYTES >> 20} MiB."
            )
        found.append(attachment if attachment.url else _identified(attachment))
    return tuple(found)


def from_tool(file: Attachment) -> Attachment:
    """A tool's file. One of no known kind stays, and the model is told that it can't get it."""
    if not isinstance(file, Attachment):
        raise ToolError(f"The tool ran, but a {type(file).__name__} is not an Attachment.")
    with suppress(InputError):
        file = _addressed(file)
        return file if file.url else _identified(file)
    return file if file.media_type != "text/plain" else replace(file, media_type="")


async def _located(item: Attachable, link: Link) -> Attachment:
    if isinstance(item, bytes | bytearray | memoryview):
        return Attachment(data=item)
    if isinstance(item, str) and re.match(r"(?i)\s*(https?://|data:)", item):
        item = Attachment(url=item.strip())
    if isinstance(item, str | os.PathLike):
        path = Path(item)
        if path.parts[:1] == ("~",):  # Any other name with a tilde, such as Word's, is a name.
            path = path.expanduser()
        return Attachment(data=await link.host.offload(partial(_read, path)), name=mend(path.name))
    if not isinstance(item, Attachment):
        raise InputError(f"An attachment is a path, bytes or a URL, not {type(item).__name__}.")
    return _addressed(item)


def _addressed(item: Attachment) -> Attachment:
    """With the bytes of a `data:` URL, or with what any other URL says of its file."""
    if item.url[:5].lower() == "data:":
        return _from_data_url(item)
    if not item.url:
        return item
    if not urls.origin(item.url):
        raise InputError(f"The attachment's address is not valid: {urls.public(item.url)[:80]}")
    name = unquote(urlsplit(item.url).path.rpartition("/")[2])
    named = (kind for kind, endings, _ in _KINDS if name.lower().endswith(endings))
    return replace(item, media_type=item.media_type or next(named, ""), name=item.name or name)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_ATTACHMENT_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"Can't read the attachment {str(path)[:200]}: {reason}.") from None


def _from_data_url(item: Attachment) -> Attachment:
    head, _, body = item.url[5:].partition(",")
    data = unquote_to_bytes(mend(body))
    try:
        if head.lower().endswith(";base64"):
            digits = data.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n")
            data = base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise InputError("The attachment's data: URL does not hold valid base64.") from None
    return Attachment(head.partition(";")[0], data, name=item.name)


def _is_public(url: str) -> bool:
    """Whether a provider could reach the address, and it holds no credential, which may expire."""
    parts = urlsplit(url)
    signed = any(urls.names_a_secret(name) for name, _ in parse_qsl(parts.query))
    return not (signed or "@" in parts.netloc or urls.is_private(url))


async def _downloaded(attachment: Attachment, link: Link) -> Attachment:
    url = attachment.url
    for _ in range(_MAX_REDIRECTS + 1):
        response = await fetch(link, Request(url, {}, method="GET"), MAX_ATTACHMENT_BYTES)
        if response.status == 200:
            return Attachment(data=bytes(response.body), name=attachment.name)
        if not 300 <= response.status < 400 or not (target := response.headers.get("location")):
            break
        url = urljoin(url, target)
        # A stranger's server must not steer us to the user's own network.
        if not urls.origin(url) or (urls.is_private(url) and not urls.is_private(attachment.url)):
            break
    raise InputError(
        f"Can't fetch the attachment {urls.public(attachment.url)}: it answered {response.status}."
    )


def _identified(attachment: Attachment) -> Attachment:
    data, name = attachment.data, attachment.name or "given as bytes"
    if data in (b"", BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE):
        raise InputError(f"The attachment {name} is empty.")
    for kind, _, start in _KINDS:
        if re.match(start, data, re.DOTALL):
            return replace(attachment, media_type=kind)
    if (stated := attachment.media_type.strip().lower()) in (kind for kind, _, _ in _KINDS):
        return replace(attachment, media_type=stated)
    if (text := decode_text(data)) is None:
        raise InputError(
            f"The attachment {name} is not an image, a PDF, audio or UTF-8 text. "
            "If it is text, save it as UTF-8."
        )
    return replace(attachment, media_type="text/plain", data=text.encode())
