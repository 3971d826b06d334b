"""Opening an agent's settings panels, or whatever the app has put in their place."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypedDict

from clientagent.errors import InputError
from clientagent.ports import Host, PanelKind

PanelHandler: TypeAlias = Callable[[Any], object]


class PanelOptions(TypedDict, total=False):
    dialog_class: str | None
    """A CSS class for the panels' dialog."""
    strings: Mapping[str, Any] | None
    """The app's own words for the panels."""
    on_open_config_panel: PanelHandler | None
    """Called with the agent in place of opening the profile panel."""
    on_open_mcp_panel: PanelHandler | None
    """Called with the agent in place of opening the MCP panel."""


class PanelAccess:
    def __init__(self, host: Host, options: PanelOptions) -> None:
        self._host = host
        self._dialog_class = options.get("dialog_class")
        self._strings = options.get("strings") or {}
        self._panel_handlers: dict[PanelKind, PanelHandler | None] = {}
        self.set_config_panel_handler(options.get("on_open_config_panel"))
        self.set_mcp_panel_handler(options.get("on_open_mcp_panel"))

    def open_config_panel(self) -> Any:
        """Let the user edit their profiles."""
        return self._open_panel("config")

    def open_mcp_panel(self) -> Any:
        """Let the user edit their MCP servers."""
        return self._open_panel("mcp")

    def set_config_panel_handler(self, handler: PanelHandler | None) -> None:
        """Have `open_config_panel` call this with the agent, or with `None` open ours again."""
        self._set_panel_handler("config", handler)

    def set_mcp_panel_handler(self, handler: PanelHandler | None) -> None:
        """Have `open_mcp_panel` call this with the agent, or with `None` open ours again."""
        self._set_panel_handler("mcp", handler)

    def _set_panel_handler(self, kind: PanelKind, handler: PanelHandler | None) -> None:
        if handler is not None and not callable(handler):
            raise InputError(f"The {kind} panel handler must be a function or null.")
        self._panel_handlers[kind] = handler

    def _open_panel(self, kind: PanelKind) -> Any:
        if (handler := self._panel_handlers[kind]) is not None:
            return handler(self)
        return self._host.open_panel(kind, self, self._dialog_class, self._strings)
