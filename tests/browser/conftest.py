import pytest

from tests.support.browser import allow_cors, browser, tab
from tests.support.wires import CHAT

__all__ = ["browser", "tab"]


@pytest.fixture
def llm(server):
    """The scripted server, open to pages. `llm.say` queues a reply on the chat wire."""
    server.say = lambda *said, **more: server.answer(CHAT.reply(*said, **more))
    return allow_cors(server)
