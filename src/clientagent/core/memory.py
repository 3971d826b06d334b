"""The store that lives and dies with its agent."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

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
            document = deepcopy(self._document)
            yield document
            # The caller still holds what it put in, and may change that.
            self._document = deepcopy(document)

    def vacate(self) -> None:
        self._document = {}
