"""The folder of downloaded models.

A model's folder appears by one rename, when it is whole. All work in progress is in `partial`,
which only the holder of the lock uses and which each holder empties first. So a killed run leaves
at most one leftover, and no run reads it.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import platformdirs
from filelock import FileLock, Timeout

from clientagent.errors import LocalModelError
from clientagent.hosts.native.local.names import Remote


def cache_folder() -> Path:
    """The user's cache folder, or `cache` in `CLIENTAGENT_HOME`."""
    if home := os.environ.get("CLIENTAGENT_HOME"):
        return Path(home).expanduser() / "cache"
    return platformdirs.user_cache_path("clientagent", appauthor=False)


def fetch(remote: Remote, cache: Path) -> Path:
    """Return the model's first GGUF file, after downloading it if it is not in the cache."""
    name = (remote.repository.replace("/", "--"), remote.revision[:12], remote.choice)
    folder = cache / "models" / quote("--".join(filter(None, name)).lower(), safe="")
    try:
        if not _files(folder):
            _fill(folder, remote, cache)
        return _files(folder)[0]
    except OSError as error:
        raise LocalModelError(
            f"Could not store {remote.repository} in {cache}: {error.strerror or error}. Make "
            "room there and check its permissions, or set CLIENTAGENT_HOME to another folder."
        ) from error


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.[gG][gG][uU][fF]"))


def _fill(folder: Path, remote: Remote, cache: Path) -> None:
    from clientagent.hosts.native.local.download import download

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache / "download.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another download to finish.", file=sys.stderr)
        held = lock.acquire()
    with held:
        if _files(folder):
            return
        partial = cache / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(exist_ok=True)
        # This also cleans up at exit, when a daemon thread's `finally` would never run.
        with TemporaryDirectory(dir=partial, ignore_cleanup_errors=True) as scratch:
            made = download(remote, Path(scratch))
            for path in _files(made):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            shutil.rmtree(folder, ignore_errors=True)
            made.rename(folder)
