"""Settings in web storage, under ClientAgentJS's keys."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyodide.ffi import JsException

from clientagent.errors import LimitError, StorageError
from clientagent.messages import Json
from clientagent.wire.jsontext import loads

_ACTIVE = "activeProfile"
_SECTIONS = ("profiles", "mcpServers", "mcpTokens", _ACTIVE)

_Texts = dict[str, str | None]


class WebStore:
    """One key for each section. Every load reads the keys, so another tab's changes show."""

    def __init__(self, storage: Any, name: str, key: str) -> None:
        """`storage` is `None` where the browser refuses access to it."""
        self._storage = storage
        self._name = name
        self._key = key
        self._cached: tuple[_Texts, Json] = ({}, {})

    def load(self) -> Json:
        texts = self._read()
        if texts != self._cached[0]:
            self._cached = (texts, self._parse(texts))
        return self._cached[1]

    @contextmanager
    def edit(self) -> Iterator[Json]:
        before = self._read()
        document = self._parse(before)
        yield document
        after = {section: _text(document.get(section)) for section in _SECTIONS}
        written = []
        try:
            for section in _SECTIONS:
                if after[section] != before[section]:
                    self._write(section, after[section])
                    written.append(section)
        except JsException as error:
            for section in reversed(written):
                with suppress(JsException):
                    self._write(section, before[section])
            raise StorageError(
                f"Can't save the settings: {self._name} is full or blocked ({error.name}). They "
                "are unchanged. Free some of this site's storage, or use the storage type 'memory'."
            ) from None

    def vacate(self) -> None:
        for section in _SECTIONS:
            self._write(section, None)

    def is_used(self) -> bool:
        """Whether any settings are stored here, readable or not."""
        try:
            return any(text not in (None, "{}") for text in self._read().values())
        except StorageError:
            return False

    def _read(self) -> _Texts:
        if self._storage is not None:
            with suppress(JsException):
                return {s: self._storage.getItem(f"{self._key}:{s}") or None for s in _SECTIONS}
        raise StorageError(
            f"The browser blocks {self._name} for this page. Allow the site to store data, or use "
            "the storage type 'memory'."
        )

    def _write(self, section: str, text: str | None) -> None:
        if text is None:
            self._storage.removeItem(f"{self._key}:{section}")
        else:
            self._storage.setItem(f"{self._key}:{section}", text)

    def _parse(self, texts: _Texts) -> Json:
        return {
            section: text if section == _ACTIVE else self._table(section, text)
            for section, text in texts.items()
            if text is not None
        }

    def _table(self, section: str, text: str) -> Json:
        with suppress(ValueError, LimitError):
            if isinstance(table := loads(text), dict | None):
                return table or {}
        raise StorageError(
            f"{self._key}:{section} in {self._name} is not a JSON object. Mend it, or remove it "
            "to start afresh."
        )


def _text(value: Json | str | None) -> str | None:
    if not value:
        return None
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
