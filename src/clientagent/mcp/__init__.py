"""The MCP client. Nothing here is imported until a program first uses a server."""

from clientagent.mcp.values import (
    Elicitation,
    McpInfo,
    McpItem,
    McpList,
    McpProgress,
    McpResult,
    McpTool,
)

__all__ = ["Elicitation", "McpInfo", "McpItem", "McpList", "McpProgress", "McpResult", "McpTool"]
