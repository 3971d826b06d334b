"""Files that only their owner can read: exports with secrets, and saved chats."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from clientagent import Agent, AgentError, Session, StorageError
from clientagent.entries import text
from clientagent.hosts.native.files import FileStore, write_private
from clientagent.wire.jsontext import loads

CHOICES = ("profile", "model", "instructions")


class SavedChat:
    """One chat on disk, with the `CHOICES` that it was held with.

    Each save makes a new file and then removes the one that it continues. So nothing is ever
    overwritten, and two terminals that continue one chat end with a chat each.
    """

    def __init__(self) -> None:
        self._folder = FileStore("chats").path.with_suffix("")
        self._last: tuple[Path, bytes] | None = None

    def load_newest(self) -> dict[str, Any]:
        """Go on from the chat that was saved last, and return its choices."""
        path = max(self._folder.glob("[0-9]*.json"), default=None)
        if path is None:
            raise StorageError("There is no saved chat. Start one with `clientagent chat`.")
        self._last = (path, path.read_bytes())
        try:
            saved = loads(self._last[1])
            self._session = json.dumps(saved["session"])
            return {name: text(name, saved["choices"][name]) or None for name in CHOICES}
        except (ValueError, LookupError, TypeError, AgentError):
            raise self._unreadable("It is not the JSON of a chat.") from None

    def resume(self, agent: Agent) -> Session:
        """The session that `load_newest` found."""
        try:
            return agent.create_session(self._session)
        except AgentError as error:
            raise self._unreadable(str(error)) from None

    def save(self, session: Session, choices: dict[str, Any]) -> None:
        """Keep the chat as it is now."""
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._folder / f"{time.time_ns()}-{os.getpid()}.json"
        content = json.dumps({"choices": choices, "session": loads(session.to_json())})
        write_private(path, content)
        last, self._last = self._last, (path, content.encode())
        with suppress(OSError):
            if last is not None and last[0] != path and last[0].read_bytes() == last[1]:
                last[0].unlink()

    def _unreadable(self, why: str) -> StorageError:
        assert self._last is not None
        return StorageError(
            f"Can't continue {self._last[0]}. {why} Mend it or move it away, or start a new chat."
        )
