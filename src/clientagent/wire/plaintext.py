"""A file's bytes as text, in the same way wherever the user hands one over."""


def decode_text(data: bytes) -> str | None:
    """UTF-8, or UTF-16 with its BOM, with plain line feeds. Any other encoding would be a guess."""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else clean_text(text).replace("\r", "\n")


def clean_text(text: str) -> str:
    """Text that may have been read from a file, without a BOM or CRLF."""
    return text.lstrip("\ufeff").replace("\r\n", "\n")
