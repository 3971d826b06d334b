"""A user at a panel's form model, and a provider for it to reach."""

from clientagent.panels.model import new_panel
from tests.support.server import KEY, plain
from tests.support.wires import ANTHROPIC, CHAT, RESPONSES


def provider(models=("small", "large"), key=KEY):
    """Lists these models and answers with them, to whoever has the key."""

    def respond(seen):
        if key and key not in (
            seen.headers.get("authorization", "").removeprefix("Bearer "),
            seen.headers.get("x-api-key"),
        ):
            return plain({"error": {"message": "Incorrect API key provided."}}, 401)
        if seen.method == "GET":
            return plain({"data": [{"id": model} for model in models]})
        if seen.json["model"] not in models:
            return plain({"error": {"message": "No such model.", "code": "model_not_found"}}, 404)
        wires = {"messages": ANTHROPIC, "responses": RESPONSES}
        return wires.get(seen.path.rpartition("/")[2], CHAT).reply("Hello there")(seen)

    return respond


class User:
    """`shown` has every screen that a view would have drawn."""

    def __init__(self, agent, kind="config", **options):
        self.panel = new_panel(kind, agent, **options)
        self.shown = []
        self.panel.on_change = self._look
        self._look()

    def _look(self):
        if not self.panel.closed:
            self.screen = self.panel.screen
            self.shown.append(repr(self.screen))
            names = [item.name for item in self.screen]
            assert len(names) == len(set(names)), names

    def __getitem__(self, name):
        return {item.name: item for item in self.screen}[name]

    def __contains__(self, name):
        return any(item.name == name for item in self.screen)

    def fill(self, values=(), **more):
        for name, value in dict(values, **more).items():
            assert name in self, self.screen
            self.panel.set(name, value)

    async def press(self, *names):
        for name in names:
            assert name in self, self.screen
            result = await self.panel.act(name)
        return result

    def saw(self, text):
        return any(text in screen for screen in self.shown)


def mcp_server(*tools, token=None):
    """An MCP server of the handshake revisions with these tools, for whoever has the token."""

    def respond(seen):
        if seen.method != "POST":
            return plain(b"", 404)
        if token and seen.headers.get("authorization") != f"Bearer {token}":
            return plain({}, 401, www_authenticate="Bearer")
        listed = [{"name": name, "description": "Does it.", "inputSchema": {}} for name in tools]
        results = {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
            "tools/list": {"tools": listed},
        }
        if "id" not in seen.json:
            return plain(b"", 202)
        answer = {"error": {"code": -32601, "message": "Method not found"}}
        if seen.json["method"] in results:
            answer = {"result": results[seen.json["method"]]}
        answer |= {"jsonrpc": "2.0", "id": seen.json["id"]}
        return plain(answer, content_type="application/json")

    return respond
