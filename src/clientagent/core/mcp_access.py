"""An agent's way to its MCP servers."""

from collections.abc import Mapping
from typing import TypedDict

from clientagent.core.exchange import Link
from clientagent.core.settings import Settings
from clientagent.errors import SettingsError
from clientagent.profiles import Profile
from clientagent.tools.tool import Tool


class McpOptions(TypedDict, total=False):
    pass


class McpAccess(Settings):
    def _set_up_mcp(self, link: Link, options: McpOptions) -> None:
        self._link = link

    async def _with_mcp_tools(
        self, tools: Mapping[str, Tool], profile: Profile
    ) -> Mapping[str, Tool]:
        """The app's tools, and those of the profile's servers under names of their own."""
        raise SettingsError(f"Profile {profile.id!r} enables MCP servers, and there is no client.")

    async def _close_mcp(self) -> None:
        pass
