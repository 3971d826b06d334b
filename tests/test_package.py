"""What the package offers, and what importing it costs."""

import re
import subprocess
import sys
from pathlib import Path

import clientagent
from clientagent.core.agent import AgentOptions
from clientagent.core.options import CallOptions, SessionOptions

NAMES = """
AbortController AbortError AbortSignal Agent AgentError Attachment BadKeyError BadReplyError
BudgetError Cause Chunk ContextTooLongError CutOffError Diagnosis Event HttpTransport
IdleTimeoutError ImportReport InputError LimitError LocalModelError MaxRoundsError McpError
McpLoginError McpServer Model NetworkError NoCreditError NoProfileError OutageError OutputError
PartialOutput Profile ProviderError RateLimitError ReasoningChunk Reply Session SettingsError
SignInError Step StorageError Stream StreamEvent ToolCall ToolError ToolOutput ToolResult
UnknownModelError Usage create_agent run_sync
"""


def test_the_public_names():
    assert sorted(clientagent.__all__) == NAMES.split()
    assert all(hasattr(clientagent, name) for name in NAMES.split())


def test_the_reference_has_every_name_method_and_option():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    classes = (clientagent.Agent, clientagent.Session, clientagent.Stream)
    public = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
    for options in (AgentOptions, CallOptions, SessionOptions):
        public |= options.__optional_keys__
    assert (public | set(NAMES.split())) - set(re.findall(r"\w+", page)) == set()


def test_making_an_agent_loads_nothing_heavy():
    code = "import sys, clientagent; clientagent.create_agent('ollama/m'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"aiohttp", "pydantic", "rich", "genai_prices", "clientagent.mcp", "clientagent.panels"}
    assert "clientagent" in loaded and not heavy & set(loaded)
