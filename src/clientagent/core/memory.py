"""The store that lives and dies with its agent."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from clientagent.messages import Json


class MemoryStore:
    def __init__(self) -> None:
        self._document: Json = {}
        self._lock = threading.Lock()

    def load(self) -> Json:
        return self._document

    @contextmanager
    def edit(self) -> Iterator[Json]:
        with self._lock:
            # Entries are replaced and never changed, so copying their tables is enough.
            document = {
                key: dict(value) if isinstance(value, dict) else value
                for key, value in self._document.items()
            }
            yield document
            self._document = document

    def vacate(self) -> None:
        self._document = {}
