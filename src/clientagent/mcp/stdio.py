"""The stdio transport: a child process, and one message to a line."""

import asyncio
import concurrent.futures

from clientagent.errors import LimitError
from clientagent.mcp.peer import Call, Peer
from clientagent.mcp.target import Target
from clientagent.messages import Json
from clientagent.wire.jsonrpc import LineParser
from clientagent.wire.jsontext import dumps

_SHOWN_OUTPUT = 2000
_NOT_FOUND = " Check that the command is on PATH, and that its arguments are in `args`."


class StdioPeer(Peer):
    transport = "stdio"

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.hears_changes = True
        self._lines = LineParser()
        self._end = ""
        try:
            self._process = target.host.spawn(target.server, self._feed)
        except (OSError, ValueError) as error:
            what = getattr(error, "filename", None) or target.server.command
            cause = getattr(error, "strerror", None) or str(error).removesuffix(".")
            hint = _NOT_FOUND if isinstance(error, FileNotFoundError) else ""
            raise target.error(f"can't be started: {what!r}: {cause}.{hint}") from None
        self._process.ended.add_done_callback(self._ended)

    async def send(self, message: Json, call: Call | None = None) -> None:
        if self._end:
            raise self.target.error(self._end)
        self.send_later(message)

    def send_later(self, message: Json) -> None:
        self._process.write(dumps(message) + b"\n")

    def release(self) -> None:
        self._process.stop()

    async def close(self) -> None:
        await super().close()
        await asyncio.wrap_future(self._process.ended)

    def last_words(self) -> str:
        words = ""
        for name, output in (("stdout", self._lines.noise), ("stderr", self._process.stderr)):
            if text := self.target.redact(output.decode("utf-8", "replace")).strip():
                words += f"\nThe end of its {name}:\n{text[-_SHOWN_OUTPUT:]}"
        return words

    def _feed(self, data: bytes) -> None:
        try:
            for message in () if self._end else self._lines.feed(data):
                self.deliver(message)
        except LimitError as error:
            self._end = f"sent too much. {error}"
            self._lines = LineParser()
            self.fail(self._end)

    def _ended(self, ended: concurrent.futures.Future[int]) -> None:
        status = ended.result()
        how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        self._end = f"{how}.{self.last_words()}"
        self.fail(self._end)
