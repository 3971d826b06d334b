"""The site of `clientagent web`. It is a table in memory, so no path can lead out of it."""

import hashlib
import json
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from clientagent.cli.console import note
from clientagent.errors import InputError
from clientagent.hosts.native import runtime
from clientagent.hosts.native.local.cache import cache_folder

# A page's storage belongs to its port, so a steady one lets the page remember its settings.
USUAL_PORT = 8642

_MANIFEST = ".clientagent-web.json"
# Not `mimetypes`, which on Windows takes the registry's word that a script is plain text.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
    ".zip": "application/zip",
}


def build() -> dict[str, bytes]:
    """Each file of the site, by its path."""
    # A wheel has the example inside the package, and a clone has it at its root.
    here = Path(__file__).parent
    example = (
        here / "web_page" if (here / "web_page").is_dir() else here.parents[2] / "examples/chat"
    )
    files = {
        name: (example / name).read_bytes().replace(b"../../dist/", b"./dist/")
        for name in ("index.html", "main.js", "style.css", "profile.json")
    }
    if not (dist := cache_folder() / "web").is_dir():
        note("Building the page's runtime. This is done once.")
    runtime.build(dist)
    for path in [dist / "clientagentjs.esm.js", *(dist / "runtime").glob("[!.]*")]:
        files[f"dist/{path.relative_to(dist).as_posix()}"] = path.read_bytes()
    return files


def export(files: dict[str, bytes], folder: Path) -> None:
    """Write all the files or none. Only those of an earlier export, unchanged, are replaced."""
    digests = {name: _digest(content) for name, content in files.items()}
    earlier: dict[str, str] = {}
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        earlier = dict(json.loads((folder / _MANIFEST).read_bytes()))
    files = files | {_MANIFEST: json.dumps(digests, indent=2).encode()}

    def in_the_way(name: str) -> bool:
        path = folder / name
        if any(p.exists() and not p.is_dir() for p in path.parents) or path.is_symlink():
            return True
        if not path.is_file():
            return path.exists()
        if name == _MANIFEST:
            return not earlier
        return _digest(path.read_bytes()) not in (digests[name], earlier.get(name))

    if taken := [name for name in files if in_the_way(name)]:
        raise InputError(
            f"Nothing was written, since these would replace files of yours in {folder}: "
            f"{', '.join(taken)}. Move those away, or choose another folder."
        )
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Server(ThreadingHTTPServer):
    one_origin = False
    """Whether `localhost` leads on to `origin`, since the embedded model allows only that."""

    def __init__(self, files: dict[str, bytes], port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.files = files
        self.origin = f"http://127.0.0.1:{self.server_port}".removesuffix(":80")

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A tab that closes in mid-download is no news."""


def listen(files: dict[str, bytes], port: int | None) -> Server:
    try:
        return Server(files, USUAL_PORT if port is None else port)
    except OSError as error:
        if port is None:
            return Server(files, 0)
        raise InputError(f"Can't use port {port}: {error.strerror}. Give another --port.") from None


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        origin, name = self.server.origin, self.path.partition("?")[0][1:] or "index.html"
        asked = f"http://{self.headers.get('host', '').lower()}"
        # Any other name may be another site's, pointed at this computer to read the page.
        if asked not in (origin, origin.replace("127.0.0.1", "localhost")):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"This page is only at {origin}")
        elif name not in self.server.files:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif asked != origin and self.server.one_origin:
            self.send_response(HTTPStatus.TEMPORARY_REDIRECT)
            self.send_header("location", f"{origin}/{name}")
            self.end_headers()
        else:
            content = self.server.files[name]
            self.send_response(HTTPStatus.OK)
            self.send_header("content-type", _TYPES.get(Path(name).suffix, "text/plain"))
            self.send_header("content-length", str(len(content)))
            self.send_header("cache-control", "no-store")
            self.send_header("x-content-type-options", "nosniff")
            self.send_header("x-frame-options", "deny")
            self.send_header("cross-origin-resource-policy", "same-origin")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The address of a request can hold the code of a sign-in."""
