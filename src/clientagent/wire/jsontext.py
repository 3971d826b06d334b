"""JSON text, with its failures as our errors and its strings as real Unicode."""

import itertools
import json
import math
import os
import re
from collections.abc import Callable
from typing import Any

from clientagent.errors import InputError, LimitError

_OPTIONS: dict[str, Any] = {"ensure_ascii": False, "allow_nan": False, "separators": (",", ":")}
_ENCODER = json.JSONEncoder(**_OPTIONS)
_DECODER = json.JSONDecoder()
# A string, what else JSON has between brackets, or all the rest from where a parser would stop.
_NOT_BRACKETS = r'(?s)"(?:[^"\\]++|\\.)*+"?|[\s\d,:.+\-EINaefilnrstuy]++|[^\[\]{}].*'
_HALF = r"\\u[dD][89a-fA-F]"
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}

# Whatever is read can also be copied, compared and printed without running out of stack.
MAX_DEPTH = 256


class Base64:
    """Bytes that `dumps_with_files` writes as a string: the prefix, and then their base64."""

    def __init__(self, prefix: str, data: bytes) -> None:
        self.prefix, self.data = prefix, data


def dumps(value: Any, encoder: json.JSONEncoder = _ENCODER) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        text = encoder.encode(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"This can't be written as JSON: {error}.") from None
    except RecursionError:
        raise LimitError("The value is nested too deeply to be written as JSON.") from None
    try:
        return text.encode()
    except UnicodeEncodeError:
        return mend(text).encode()


def dumps_with_files(value: Any) -> list[bytes]:
    """`dumps`, in pieces. Base64 needs no escapes, so megabytes of it go round the encoder."""
    try:
        from pybase64 import b64encode  # Twenty times as fast, but not in a page.
    except ImportError:
        from base64 import b64encode  # type: ignore[assignment]

    files: list[bytes] = []
    mark = os.urandom(16).hex()

    def stand_in(file: Base64) -> str:
        files.append(b64encode(file.data))
        return file.prefix + mark

    around = dumps(value, json.JSONEncoder(**_OPTIONS, default=stand_in)).split(mark.encode())
    return [*itertools.chain(*zip(around[:-1], files, strict=True)), around[-1]]


def loads(text: str | bytes, finite: bool = False) -> Any:
    """Parse JSON, or raise `ValueError`. Bytes may have a BOM and be UTF-8, 16 or 32.

    With `finite`, the NaN and Infinity that Python would let through are errors.
    """
    if not finite and loads_clean is not _loads_clean:
        try:
            return loads_clean(text.encode() if isinstance(text, str) else text)
        except ValueError:
            pass
    text = mend(text) if isinstance(text, str) else text.decode(json.detect_encoding(text))
    return without_halves(loads_with_halves(text, finite), text)


def loads_past_bom(text: str | bytes, finite: bool = False) -> Any:
    """`loads` for a file or a program's output, which may keep its BOM after being decoded."""
    return loads(text.lstrip("\ufeff") if isinstance(text, str) else text, finite)


def loads_with_halves(text: str, finite: bool = False) -> Any:
    """`loads` for a piece of a stream, which may end or begin in the middle of a character."""
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        depths = itertools.accumulate(map(_STEPS.__getitem__, re.sub(_NOT_BRACKETS, "", text)))
        if MAX_DEPTH + 1 in depths:
            raise LimitError(f"The JSON is nested too deeply: more than {MAX_DEPTH} levels.")
    try:
        if finite:
            return json.loads(text, parse_constant=_finite, parse_float=_finite)
        return json.loads(text)
    except RecursionError:
        raise LimitError("The JSON is nested too deeply to be read.") from None


def without_halves(value: Any, text: str) -> Any:
    """The value that was read from the text, with U+FFFD for each escape of half a character."""
    if re.search(_HALF, text):
        return json.loads(mend(json.dumps(value, ensure_ascii=False)))
    return value


def _loads_clean(data: bytes) -> Any:
    text = data.decode()
    # Each level takes two brackets.
    if len(text) > 2 * MAX_DEPTH:
        return loads_with_halves(text)
    # A streamed chunk is so small that `json.loads` spends a fifth of its time on padding.
    value, end = _DECODER.raw_decode(text)
    return value if end == len(text) else json.loads(text)


# The quick way through well-formed UTF-8. What it refuses with a `ValueError`, such as a BOM, half
# a character or over 200 levels, `loads` may still read. jiter takes a third of the time, but is
# not in a page.
loads_clean: Callable[[bytes], Any]
try:
    from jiter import from_json as loads_clean
except ImportError:
    loads_clean = _loads_clean


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a number that JSON has")
    return number


def mend(text: str) -> str:
    """Join surrogate halves into characters, and replace the lone ones with U+FFFD."""
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
