"""JSON text, with its failures as our errors and its strings as real Unicode."""

import itertools
import json
import math
import re
from typing import Any

from clientagent.errors import InputError, LimitError

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_DECODER = json.JSONDecoder()
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++', re.DOTALL)
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}
_SURROGATE = re.compile("[\ud800-\udfff]")

# Set by a host on which a stack overflow ends the runtime, and so raises no `RecursionError`.
max_depth: int | None = None


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        text = _ENCODER.encode(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"This can't be written as JSON: {error}.") from None
    except RecursionError:
        raise LimitError("The value is nested too deeply to be written as JSON.") from None
    try:
        return text.encode()
    except UnicodeEncodeError:
        return mend(text).encode()


def loads(text: str | bytes, finite: bool = False) -> Any:
    """Parse JSON, or raise `ValueError`. Bytes may have a BOM and be UTF-8, 16 or 32.

    With `finite`, the NaN and Infinity that Python would let through are errors.
    """
    if max_depth is not None and len(text) > max_depth:
        _check_depth(text, max_depth)
    try:
        if finite:
            return json.loads(text, parse_constant=_finite, parse_float=_finite)
        if isinstance(text, str) and text[:1] == "{":
            # A streamed chunk is so small that `loads` spends a fifth of its time on padding.
            value, end = _DECODER.raw_decode(text)
            if end == len(text):
                return value
        return json.loads(text)
    except RecursionError:
        raise LimitError("The JSON is nested too deeply to be read.") from None


def _check_depth(text: str | bytes, limit: int) -> None:
    if not isinstance(text, str):
        text = text.decode(json.detect_encoding(text), "replace")
    if text.count("[") + text.count("{") > limit:
        depths = itertools.accumulate(map(_STEPS.__getitem__, _NOT_BRACKETS.sub("", text)))
        if max(depths, default=0) > limit:
            raise LimitError(f"The JSON is nested too deeply: more than {limit} levels.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a number that JSON has")
    return number


def mend(text: str) -> str:
    """Join surrogate halves into characters, and replace the lone ones with U+FFFD."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
