"""The settings file: private from its first byte, locked while edited, replaced in one step."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from clientagent.errors import LimitError, StorageError
from clientagent.messages import Json
from clientagent.wire.jsontext import loads

T = TypeVar("T")

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64 * 2**20
_LOCK_SECONDS = 30
# Two saves within one tick of the file system's clock can leave the same time and size behind.
_SETTLED_NS = 50_000_000


class FileStore:
    def __init__(self, key: str) -> None:
        self._key = key
        self._home = os.environ.get("CLIENTAGENT_HOME")
        self._cached: tuple[object, Json] = (None, {})

    @cached_property
    def path(self) -> Path:
        if self._home:
            folder = Path(self._home).expanduser().absolute()
        else:
            import platformdirs

            folder = platformdirs.user_config_path("clientagent", appauthor=False)
        return folder / f"{quote(self._key, safe='')}.json"

    def load(self) -> Json:
        try:
            stat = os.stat(self.path)
        except OSError:
            return self._read()
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        cached_stamp, document = self._cached
        if stamp != cached_stamp:
            settled = abs(time.time_ns() - stat.st_mtime_ns) > _SETTLED_NS
            document = self._read()
            self._cached = (stamp if settled else None, document)
        return document

    @contextmanager
    def edit(self) -> Iterator[Json]:
        import filelock

        # The file may be a link into the user's dotfiles, which must stay one.
        path = self.path.resolve()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with filelock.FileLock(f"{path}.lock", timeout=_LOCK_SECONDS, mode=0o600):
                document = self._read()
                yield document
                _replace(path, {"version": FORMAT_VERSION, **document})
        except filelock.Timeout:
            raise StorageError(f"Another program has kept {path} locked. Try again.") from None
        except OSError as error:
            raise StorageError(f"Can't save {path}: {error.strerror}. It is unchanged.") from None

    def vacate(self) -> None:
        """Other programs use the file, so it stays."""

    def _read(self) -> Json:
        try:
            if _patiently(self.path.stat).st_size > MAX_FILE_BYTES:
                raise self._corrupt(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
            content = _patiently(self.path.read_bytes)
            document = loads(content) if content.strip() else {}
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise StorageError(f"Can't read {self.path}: {error.strerror}.") from None
        except (ValueError, LimitError) as error:
            raise self._corrupt(f"is not valid JSON ({error})") from None
        if not isinstance(document, dict) or not all(
            isinstance(document.get(table), dict | None) for table in ("profiles", "mcpServers")
        ):
            raise self._corrupt('does not hold "profiles" and "mcpServers" as objects')
        if not isinstance(version := document.get("version", FORMAT_VERSION), int):
            raise self._corrupt('has a "version" that is not a whole number')
        if version != FORMAT_VERSION:
            raise StorageError(f"{self.path} was saved by a newer clientagent. Upgrade to read it.")
        return document

    def _corrupt(self, problem: str) -> StorageError:
        return StorageError(
            f"The settings file {self.path} {problem}. Mend it, or move it away to start afresh."
        )


def _patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace a file while it is read, and to read it while it is replaced."""
    for seconds in (0.005, 0.02, 0.1, 0.3):
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def _replace(path: Path, document: Json) -> None:
    # One name will do under the lock, and what a killed writer left does not pile up.
    draft = Path(f"{path}.new")
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    if len(text.encode("utf-8", "backslashreplace")) > MAX_FILE_BYTES:
        raise LimitError(
            f"The settings would be larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
            f"{path} is unchanged."
        )
    draft.unlink(missing_ok=True)
    write_private(path, text, draft)


def write_private(path: Path, text: str, draft: Path | None = None) -> None:
    """Put a file in place in one step, with mode 0600 from its first byte."""
    draft = draft or path.with_name(f".{os.urandom(8).hex()}.new")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode("utf-8", "backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        _patiently(lambda: os.replace(draft, path))
    except OSError as error:
        raise StorageError(f"Can't save {path}: {error.strerror}. It is unchanged.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
