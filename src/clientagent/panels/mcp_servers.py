"""The MCP panel: the stored servers, and a page for each with its tools."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from clientagent import entries, urls
from clientagent.core.document import SERVERS
from clientagent.errors import McpLoginError, SettingsError
from clientagent.panels.form import MASK, Form, SecretRows
from clientagent.panels.panel import Page, Panel
from clientagent.panels.screens import ON, Group, Item, Note, Option, Screen
from clientagent.profiles import Profile
from clientagent.servers import McpServer

_SIGN_IN: Sequence[str] = ("client_id", "client_secret", "scope")


class ServerList(Form):
    def home(self) -> Page:
        return self._listing if self.agent.list_mcp_servers() else ServerForm(self.panel).editor

    def _listing(self) -> Screen:
        cards = [self._card(server) for server in self.agent.list_mcp_servers()]
        controls = [
            self.leads_to("add_server", ServerForm(self.panel).editor, "plain"),
            self.button("done", self.panel.close, "primary"),
        ]
        return Screen("servers", self.say("mcp_servers"), cards, controls)

    def _card(self, server: McpServer) -> Group:
        id, form = server.id, ServerForm(self.panel, server)
        title, warning = self.say("delete_title", name=server.name), self.note("delete_note")
        question = self.question("delete", title, [warning], partial(self._delete, server))
        actions = [
            self.leads_to(f"edit:{id}", form.editor),
            self.leads_to(f"delete:{id}", question),
        ]
        detail = server.public_url or server.command
        if server.command and self.panel.in_page:
            detail = self.say("no_commands", command=server.command)
        elif not _runs(server):
            actions.insert(0, self.button(f"turn_on:{id}", partial(self._turn_on, server)))
        if _runs(server):
            actions[:0] = [
                self.button(f"tools:{id}", form.connect),
                self.button(f"turn_off:{id}", partial(self._turn_off, server), "quiet"),
            ]
        used = (profile := form.user) is not None and id in profile.enabled_mcp_servers
        badge = self.say("in_use") * used if _runs(server) else self.say("off")
        return Group(f"server:{id}", server.name, actions, "card", detail, badge)

    def _turn_on(self, server: McpServer) -> None:
        """Show first what it would run, and what it would read."""
        notes = []
        if server.command:
            notes += [self.note("command_note"), _code("command", _command_line(server))]
        if server.cwd:
            notes += [self.note("command_folder"), _code("cwd", server.cwd)]
        if server.env:
            notes += [self.note("command_variables"), _code("env", " ".join(server.env))]
        if server.unapproved_env:
            to = server.public_url or server.command
            reads = " ".join(server.unapproved_env)
            notes += [self.note("reads_variables", server=to), _code("variables", reads)]
        approve = partial(self._approve, server)
        if notes:
            title = self.say("turn_on_title", name=server.name)
            self.panel.go(self.question("turn_on", title, notes, approve))
        else:
            self.panel.tell(approve())

    def _approve(self, seen: McpServer) -> str:
        if self.agent.load_mcp_server(seen.id) != seen:
            raise SettingsError(self.say("changed_meanwhile"))
        self.agent.approve_mcp_server(seen.id)
        return self.say("now_on", name=seen.name)

    def _turn_off(self, server: McpServer) -> None:
        self.agent.save_mcp_server(server.id, replace(server, enabled=False))
        self.panel.tell(self.say("now_off", name=server.name))

    def _delete(self, server: McpServer) -> str:
        self.agent.delete_mcp_server(server.id)
        return self.say("deleted", name=server.name)


class ServerForm(Form):
    def __init__(self, panel: Panel, stored: McpServer | None = None) -> None:
        super().__init__(panel)
        self._tools: Mapping[str, str] = {}
        # A new server joins the active profile, once it has been seen to work.
        self._joining = stored is None
        self._wants_sign_in = False
        self._start_from(stored)

    def _start_from(self, stored: McpServer | None) -> None:
        self._stored, self._id = stored, stored.id if stored else ""
        self.typed.clear()
        self.initial = {"kind": "command" if stored and stored.command else "url"}
        if stored:
            self.initial |= {"name": stored.name, "url": stored.public_url}
            self.initial |= {"client_id": stored.client_id, "scope": stored.scope}
            self.initial["command"] = _command_line(stored)
        self._headers = SecretRows(self, "headers", stored.headers if stored else ())
        self._env = SecretRows(self, "env", stored.env if stored else ())

    @property
    def user(self) -> Profile | None:
        """The active profile, if it is a stored one."""
        active = self.agent.get_active_profile()
        return next((p for p in self.agent.list_profiles() if active and p.id == active.id), None)

    def _place(self) -> McpServer:
        if self.get("kind") == "url":
            url = entries.required("url", self.get("url"))
            return McpServer.of({"url": url} | {name: self.get(name) for name in _SIGN_IN})
        words = shlex.shlex(entries.required("command", self.get("command")), posix=True)
        # A backslash belongs to a Windows path, and # to an argument.
        words.whitespace_split, words.escape, words.commenters = True, "", ""
        try:
            command, *args = words
        except ValueError:
            raise SettingsError(self.say("open_quote"), "command") from None
        return McpServer(command=command, args=args, cwd=self._stored.cwd if self._stored else "")

    def _kept(self) -> McpServer | None:
        """The stored server, unless the form now leads elsewhere."""
        try:
            place, stored = self._place(), self._stored
        except SettingsError:
            return None
        same = stored and SERVERS.same_place(place, stored) and place.args == stored.args
        return stored if same else None

    def _save(self) -> McpServer:
        server, kept = self._place(), self._kept()
        if kept:
            server = replace(server.with_secrets_of(kept), transport=kept.transport)
        if server.url:
            server = replace(server, headers=self._headers.read(kept.headers if kept else {}))
        else:
            server = replace(server, env=self._env.read(kept.env if kept else {}))
        usual = urls.origin(server.url).partition("://")[2] or server.url or server.command
        name = self.get("name").strip() or usual
        id = self._id or self.new_id(name, [other.id for other in self.agent.list_mcp_servers()])
        enabled = self._stored is None or self._stored.enabled
        saved = self.agent.save_mcp_server(id, replace(server, name=name, enabled=enabled))
        self._start_from(saved)
        return saved

    def editor(self) -> Screen:
        kept, others = self._kept(), self.agent.list_mcp_servers()
        items: list[Item] = [] if others else [self.note("mcp_note")]
        if not self.panel.in_page:
            kinds = [Option(kind, self.say(f"by_{kind}")) for kind in ("url", "command")]
            items.append(self.field("kind", "select", options=kinds))
        advanced = [] if self._id else [self.field("id")]
        if self.get("kind") == "url":
            items.append(self.field("url", placeholder="https://example.com/mcp"))
            mask = MASK if kept and kept.client_secret else ""
            secret = self.field("client_secret", "secret", placeholder=mask)
            advanced += [self.field("client_id"), secret, self.field("scope")]
            secrets = self._headers.group(kept.headers if kept else {})
        else:
            items.append(self.field("command"))
            secrets = self._env.group(kept.env if kept else {})
        items += [self.field("name"), secrets]
        if advanced:
            items.append(Group("advanced", self.say("advanced"), advanced, "fold"))
        runs = self._stored is None or _runs(self._stored)
        controls = [
            self.button("cancel", self.panel.go if others else self.panel.close, "quiet"),
            self.button("save", self._save_and_leave, "plain" if runs else "primary"),
        ]
        if runs:
            controls.append(self.button("save_and_test", self._save_and_connect, "primary"))
        title = self.say("edit_server" if self._id else "add_server")
        return Screen("server", title, items, controls, focus=self.get("kind"))

    def _save_and_leave(self) -> None:
        self.panel.go(None, self.say("saved", name=self._save().name))

    async def _save_and_connect(self) -> None:
        self._save()
        await self.connect()

    async def connect(self) -> None:
        self._tools, self._wants_sign_in = {}, False
        self.panel.tell(self.say("connecting"))
        try:
            tools = await self.agent.list_mcp_tools(self._id)
        except McpLoginError:
            self._wants_sign_in = True
            self.panel.go(self._tool_list)
            return
        self.panel.go(self._tool_list)
        self._tools = {tool.name: tool.description for tool in tools}
        if self._joining:
            self._joining = False
            self._use(ON)
        self.panel.tell(self.say("tools_found", count=len(tools)))

    def _tool_list(self) -> Screen:
        controls = [self.leads_to("edit", self.editor)]
        if self._wants_sign_in:
            controls += [self.leads_to("all_servers", None, "plain")]
            controls += [self.button("sign_in", self._sign_in, "primary")]
            notes = [self.note("sign_in_note")]
            return Screen("sign_in", self.get("name"), notes, controls, focus="sign_in")
        items: list[Item] = []
        profile = self.user
        used = profile is not None and self._id in profile.enabled_mcp_servers
        if profile is None:
            items.append(self.note("no_profile"))
        else:
            label = self.say("use_server", profile=profile.name)
            items.append(
                self.field("use_server", "switch", self._use, label=label, value=ON * used)
            )
        allowed = profile.mcp_tools.get(self._id, self._tools) if profile else ()
        tools: list[Item] = []
        for name, description in self._tools.items():
            about = description.strip().partition("\n")[0][:200]
            if used:
                allow, on = partial(self._allow, name), ON * (name in allowed)
                looks = {"label": name, "hint": about, "value": on}
                tools.append(self.field(f"tool:{name}", "switch", allow, **looks))
            else:
                tools.append(Note(f"tool:{name}", f"{name}: {about}" if about else name))
        if tools:
            items.append(Group("tool_list", self.say("tools"), tools))
        if self.agent.is_mcp_logged_in(self._id):
            controls.append(self.button("sign_out", self._sign_out, "quiet"))
        controls += [
            self.button("test", self.connect),
            self.leads_to("all_servers", None, "primary"),
        ]
        return Screen("tools", self.get("name"), items, controls)

    def _use(self, on: str) -> None:
        if profile := self.user:
            ids = [id for id in profile.enabled_mcp_servers if id != self._id]
            ids += [self._id] if on else []
            self.agent.save_profile(profile.id, replace(profile, enabled_mcp_servers=ids))

    def _allow(self, tool: str, on: str) -> None:
        if profile := self.user:
            limits: dict[str, Sequence[str]] = dict(profile.mcp_tools)
            allowed = [name for name in limits.pop(self._id, self._tools) if name != tool]
            allowed += [tool] if on else []
            if not self._tools.keys() <= set(allowed):
                limits[self._id] = allowed
            self.agent.save_profile(profile.id, replace(profile, mcp_tools=limits))

    async def _sign_in(self) -> None:
        self.panel.tell(self.say("signing_in"))
        await self.agent.login_mcp(self._id)
        await self.connect()

    def _sign_out(self) -> None:
        self.agent.logout_mcp(self._id)
        self.panel.go(None, self.say("signed_out"))


def _runs(server: McpServer) -> bool:
    return server.enabled and not server.unapproved_env


def _code(name: str, text: str) -> Note:
    """Line breaks and marks of direction are written out, since they could hide a part of it."""
    return Note(name, "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), "code")


def _command_line(server: McpServer) -> str:
    return shlex.join([server.command, *server.args]) if server.command else ""
