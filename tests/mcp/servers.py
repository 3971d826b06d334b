"""The servers that these tests run, and scripted ones for HTTP and for signing in."""

import base64
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.browser import closed_port
from tests.support.server import Response, plain
from tests.support.shared import unavailable

HERE = Path(__file__).parent
PACKAGES = HERE / "node_modules" / "@modelcontextprotocol"
SDK = {"command": sys.executable, "args": [str(HERE / "sdk_server.py")]}


def plain_server(*modes, **fields):
    args = ["-S", str(HERE / "plain_server.py"), *modes]
    return {"command": sys.executable, "args": args, **fields}


@cache
def _node_version():
    return int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"]))


def node(package, least=20):
    """The command for one of the npm packages, kept on loopback."""
    if not (shutil.which("node") and PACKAGES.is_dir() and _node_version() >= least):
        unavailable(f"This needs Node {least}+ and `npm ci --prefix tests/mcp`.")
    return ["node", "-r", str(HERE / "loopback.cjs"), str(PACKAGES / package / "dist/index.js")]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def sdk_over_http():
    with running([SDK["command"], *SDK["args"], "http"], stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


@contextmanager
def reference_over_http(transport, port=None):
    port = port or closed_port()
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running([*node("server-everything"), transport], env=env, **quiet) as process:
        while True:
            assert process.poll() is None, "The reference server did not start."
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def answer(seen, **result):
    return {"jsonrpc": "2.0", "id": seen.json["id"], "result": result}


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class Scripted:
    """MCP with the handshake on a scripted server or transport. `on` overrides a method."""

    def __init__(self, server):
        self.server = server
        self.url = server.url + "/mcp"
        self.session = "s1"
        self.on = {}
        server.always = self

    def methods(self):
        posts = [seen for seen in self.server.requests if seen.body and seen.body[:1] == b"{"]
        return [seen.json.get("method") for seen in posts]

    def __call__(self, seen):
        if seen.method != "POST":
            return self.on.get(seen.method, lambda seen: Response(status=405))(seen)
        method = seen.json.get("method")
        if method in self.on:
            return self.on[method](seen)
        if method == "initialize":
            result = answer(seen, protocolVersion="2025-11-25", capabilities={"tools": {}})
            return plain(result, mcp_session_id=self.session)
        if "mcp-session-id" not in seen.headers:
            return plain(b"No session", 400)
        if seen.headers["mcp-session-id"] != self.session:
            return plain(b"", 404)
        if method is None or "id" not in seen.json:
            return Response(status=202)
        return plain(answer(seen, tools=[{"name": "echo"}], **text("done")))


class Guarded(Scripted):
    """The same behind OAuth, with its own authorization server. Refresh tokens rotate."""

    def __init__(self, server):
        super().__init__(server)
        self.tokens, self.refresh, self.asked, self.grants = {}, None, [], []
        self.life, self.needs, self.deny, self.page_headers = 3600, "read", False, {}
        origin = server.url
        self.resource = {"resource": self.url, "authorization_servers": [origin]}
        self.metadata = {"issuer": origin, "code_challenge_methods_supported": ["S256"]}
        for name in ("authorization", "token", "registration"):
            self.metadata[f"{name}_endpoint"] = f"{origin}/{name}"

    def __call__(self, seen):
        url = urlsplit(seen.path)
        if "oauth-protected-resource" in url.path:
            return plain(self.resource)
        if "oauth-authorization-server" in url.path:
            return plain(self.metadata)
        if url.path == "/registration":
            return plain({"client_id": "client-1"}, 201)
        if url.path == "/authorization":
            return self.authorize(dict(parse_qsl(url.query)))
        if url.path == "/token":
            return self.grant(dict(parse_qsl(seen.body.decode())))
        token = seen.headers.get("authorization", "").removeprefix("Bearer ")
        challenge = f'Bearer scope="{self.needs}"'
        if token not in self.tokens:
            return plain({"error": f"bad token {token}"}, 401, www_authenticate=challenge)
        if self.needs not in self.tokens[token].split():
            return plain({}, 403, www_authenticate=challenge + ', error="insufficient_scope"')
        return super().__call__(seen)

    def authorize(self, query):
        self.asked.append(query)
        outcome = {"error": "access_denied"} if self.deny else {"code": "code-1"}
        back = f"{query['redirect_uri']}?{urlencode(outcome | {'state': query['state']})}"
        if not self.page_headers:
            return Response(status=302, headers={"location": back})
        page = f"<button onclick='location = {json.dumps(back)}'>Allow</button>"
        return Response([page.encode()], headers={"content-type": "text/html"} | self.page_headers)

    def grant(self, form):
        self.grants.append(form["grant_type"])
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] == self.refresh
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            valid = challenge == self.asked[-1]["code_challenge"]
        if not valid:
            return plain({"error": "invalid_grant"}, 400)
        token, self.refresh = (
            f"{kind}-secret-{len(self.grants)}" for kind in ("access", "refresh")
        )
        self.tokens[token] = self.asked[-1]["scope"]
        return plain(
            {"access_token": token, "refresh_token": self.refresh, "expires_in": self.life}
        )


def consent(url):
    """Be the user's browser, on a sign-in page that redirects at once."""
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()
