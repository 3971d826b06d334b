"""JSON text that is still arriving, read as the value that it holds so far.

The text is scanned once. A value is made by cutting it where it was last consistent and closing
what is open. Since that parses it all again, values come further apart as the text grows, and
the total cost stays linear.
"""

import json
import re
from typing import Any

from clientagent.wire.jsontext import without_halves

# The first half of an escaped character counts only once it is known what follows.
_ESCAPE = r"\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}(?=[^\\]|\\[^u]|\\u\w{4})"
_TOKEN = re.compile(rf'"(?:[^"\\]++|{_ESCAPE})*+(?P<closed>")?|[][{{}},:]|[^][{{}},:"\s]+')
_MAX_DEPTH = 100
# Up to this many characters each piece gives a value, and then each further 16th of the text.
_SMALL = 2048
_GROWTH = 16


class PartialJson:
    """Takes the pieces of one object or array. Whatever stands around it is passed over."""

    def __init__(self) -> None:
        self._text = ""
        self._pieces: list[str] = []
        self._waiting = 0
        self._scanned = 0
        self._closers = ""
        self._key_due = False
        self._cut = (0, "")
        self._last = ""
        self._ended = False

    def add(self, piece: str) -> bool:
        """Take a piece, and say whether a value is due."""
        self._pieces.append(piece)
        self._waiting += len(piece)
        return self._waiting * _GROWTH > len(self._text) - _SMALL and not self._ended

    def value(self) -> Any:
        """The value so far, which is the caller's own, or `None` if there is nothing new."""
        self._text += "".join(self._pieces)
        self._pieces, self._waiting = [], 0
        if not self._scanned:
            opening = re.search(r"[{\[]", self._text)
            self._text = self._text[opening.start() :] if opening else ""
        if self._ended or (whole := self._completed()) == self._last:
            return None
        self._last = whole
        try:
            return without_halves(json.loads(whole, strict=False), whole)
        except ValueError:
            self._ended = True
            return None

    def _completed(self) -> str:
        text = self._text
        for token in _TOKEN.finditer(text, self._scanned):
            first, end = text[token.start()], token.end()
            if first == '"' and not token["closed"]:
                if self._key_due:
                    break
                return f'{text[:end]}"{self._closers}'
            if first not in '"[]{},:' and end == len(text):
                break  # A number may go on.
            self._scanned = end
            if first in "[{":
                self._closers = ("]" if first == "[" else "}") + self._closers
            elif first in "]}":
                self._closers = self._closers[1:]
            is_key = self._key_due and first == '"'
            self._key_due = first in "{," and self._closers[:1] == "}"
            if not is_key and first not in ",:":
                self._cut = (end, self._closers)
            if not 0 < len(self._closers) <= _MAX_DEPTH:
                self._ended = True
                break
        return text[: self._cut[0]] + self._cut[1]
