"""JSON text, with its failures as our errors and its strings as real Unicode."""

import binascii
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
_NOT_BRACKETS = r'(?s)"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++'
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}

# Set by a host on which a stack overflow ends the runtime, and so raises no `RecursionError`.
max_depth: int | None = None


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
    files: list[bytes] = []
    mark = os.urandom(16).hex()

    def stand_in(file: Base64) -> str:
        files.append(binascii.b2a_base64(file.data, newline=False))
        return file.prefix + mark

    around = dumps(value, json.JSONEncoder(**_OPTIONS, default=stand_in)).split(mark.encode())
    return [*itertools.chain(*zip(around[:-1], files, strict=True)), around[-1]]


def loads(text: str | bytes, finite: bool = False) -> Any:
    """Parse JSON, or raise `ValueError`. Bytes may have a BOM and be UTF-8, 16 or 32.

    With `finite`, the NaN and Infinity that Python would let through are errors.
    """
    if max_depth is not None and len(text) > max_depth:
        _check_depth(text, max_depth)
    try:
        if finite:
            return json.loads(text, parse_constant=_finite, parse_float=_finite)
        return json.loads(text)
    except RecursionError:
        raise LimitError("The JSON is nested too deeply to be read.") from None


def _loads_clean(data: bytes) -> Any:
    text = data.decode()
    if max_depth is None or len(text) > max_depth:
        return loads(text)
    # A streamed chunk is so small that `json.loads` spends a fifth of its time on padding.
    value, end = _DECODER.raw_decode(text)
    return value if end == len(text) else loads(text)


# The quick way through well-formed UTF-8. What it refuses with a `ValueError`, such as a BOM or
# half a character, `loads` may still read. jiter takes a third of the time, but is not in a page.
loads_clean: Callable[[bytes], Any]
try:
    from jiter import from_json as loads_clean
except ImportError:
    loads_clean = _loads_clean


def _check_depth(text: str | bytes, limit: int) -> None:
    if not isinstance(text, str):
        text = text.decode(json.detect_encoding(text), "replace")
    if text.count("[") + text.count("{") > limit:
        depths = itertools.accumulate(map(_STEPS.__getitem__, re.sub(_NOT_BRACKETS, "", text)))
        if max(depths, default=0) > limit:
            raise LimitError(f"The JSON is nested too deeply: more than {limit} levels.")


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
