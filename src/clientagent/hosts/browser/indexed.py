"""IndexedDB behind the interface of web storage, which a worker lacks.

Settings are read without waiting and IndexedDB can't be, so this keeps a copy. A write changes the
copy at once and the database soon after, and tells the origin's other workers.
"""

import asyncio
from typing import Any

from pyodide.ffi import JsException, can_run_sync, create_once_callable, create_proxy, run_sync

import js
from clientagent.errors import StorageError

_NAME = "clientagent"
_TABLE = "settings"


class IndexedStorage:
    def __init__(self) -> None:
        self._items: dict[str, str] | None = None
        self._failure: str | None = None
        self._writes: set[asyncio.Future[Any]] = set()

    async def load(self) -> None:
        """Finish this worker's writes, and read what is stored."""
        try:
            if self._items is None:
                await self._open()
            if self._writes:
                await asyncio.wait(self._writes)
            table = self._database.transaction(_TABLE).objectStore(_TABLE)
            keys, values = table.getAllKeys(), table.getAll()
            await _outcome(values, "success", "error")
            if not self._writes:
                self._items = dict(zip(keys.result, values.result, strict=True))
        except (JsException, StorageError) as error:
            raise StorageError(f"Can't read the settings in IndexedDB: {error}") from None

    async def _open(self) -> None:
        opening = js.indexedDB.open(_NAME, 1)
        opening.onupgradeneeded = create_once_callable(
            lambda _: opening.result.createObjectStore(_TABLE)
        )
        await _outcome(opening, "success", "error")
        self._database = opening.result
        self._others = js.BroadcastChannel.new(_NAME)
        self._others.onmessage = create_proxy(lambda event: self._copy(*event.data))

    def getItem(self, key: str) -> str | None:
        if self._items is None:
            if not can_run_sync():
                raise StorageError(
                    "A worker keeps settings in IndexedDB, which must be read first: "
                    "`await clientagent.hosts.browser.indexed.storage.load()`."
                )
            run_sync(self.load())
        failure, self._failure = self._failure, None
        if failure is not None:
            raise StorageError(f"The last change was not saved in IndexedDB: {failure}")
        return (self._items or {}).get(key)

    def setItem(self, key: str, text: str | None) -> None:
        self._copy(key, text)
        transaction = self._database.transaction(_TABLE, "readwrite")
        table = transaction.objectStore(_TABLE)
        table.delete(key) if text is None else table.put(text, key)
        transaction.commit()
        write = _outcome(transaction, "complete", "abort")
        self._writes.add(write)
        write.add_done_callback(self._written)
        self._others.postMessage(js.Array.of(key, text))

    def removeItem(self, key: str) -> None:
        self.setItem(key, None)

    def _copy(self, key: str, text: str | None) -> None:
        if self._items is not None:
            self._items[key] = text or ""

    def _written(self, write: asyncio.Future[Any]) -> None:
        self._writes.discard(write)
        if (error := write.exception()) is not None:
            self._failure = str(error)


def _outcome(source: Any, success: str, failure: str) -> asyncio.Future[None]:
    """A future for the end of a request or a transaction."""
    future: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def end(event: Any) -> None:
        if event.type == success:
            future.set_result(None)
        else:
            future.set_exception(StorageError(str(source.error)))

    listener = create_once_callable(end)
    source.addEventListener(success, listener)
    source.addEventListener(failure, listener)
    return future


storage = IndexedStorage()
