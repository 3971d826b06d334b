"""The JavaScript world as Python sees it."""

import itertools
from collections.abc import Callable
from typing import Any

from pyodide.ffi import create_proxy, to_js

import js

# A longer delay overflows `setTimeout`, which then fires at once.
_LONGEST_DELAY_MS = 2**31 - 1


def js_object(**fields: Any) -> Any:
    """A plain JavaScript object. Dicts inside become plain objects too."""
    return to_js(fields, dict_converter=js.Object.fromEntries)


def find(name: str) -> Any:
    """A JavaScript global, or `None` where there is none."""
    return getattr(js, name, None) or None


class Timeout:
    """A `setTimeout`. Unlike the loop's own timers it is really cleared, so Node can exit."""

    def __init__(self, seconds: float, callback: Callable[[], None]) -> None:
        self._key = next(_keys)
        _waiting[self._key] = callback
        self._handle = js.setTimeout(_fire, min(seconds * 1000, _LONGEST_DELAY_MS), self._key)

    def cancel(self) -> None:
        if _waiting.pop(self._key, None) is not None:
            js.clearTimeout(self._handle)


def _due(key: int) -> None:
    if (callback := _waiting.pop(key, None)) is not None:
        callback()


_keys = itertools.count()
_waiting: dict[int, Callable[[], None]] = {}
_fire = create_proxy(_due)
