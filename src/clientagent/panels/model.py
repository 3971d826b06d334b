"""Where a view starts: `new_panel` gives it a `Panel`, whose screens are in `screens`."""

from collections.abc import Mapping, Sequence
from typing import Any

from clientagent.core.agent import Agent
from clientagent.panels.mcp_servers import ServerList
from clientagent.panels.panel import Page, Panel
from clientagent.panels.profile_list import ProfileList
from clientagent.ports import PanelKind


def new_panel(
    kind: PanelKind,
    agent: Agent,
    strings: Mapping[str, Any] | None = None,
    *,
    in_page: bool = False,
    local_urls: Sequence[str] | None = None,
) -> Panel:
    """`local_urls` is where to find local models, in place of the presets' addresses."""

    def home(panel: Panel) -> Page:
        return (ServerList(panel) if kind == "mcp" else ProfileList(panel, local_urls)).home()

    return Panel(agent, home, strings, in_page)
