"""A session: an agent's conversation that remembers its turns."""

from typing import TYPE_CHECKING

from clientagent.core.asker import Asker
from clientagent.core.conversation import Conversation
from clientagent.core.turn import CallOptions, Turn

if TYPE_CHECKING:
    from clientagent.core.agent import Agent


class Session(Asker):
    """A conversation. Its turns run in order, and each is kept whole or not at all."""

    def __init__(self, agent: "Agent", conversation: Conversation) -> None:
        self._agent = agent
        self._conversation = conversation

    def _turn(self, prompt: str, options: CallOptions) -> Turn:
        return Turn(self._agent, self._conversation, prompt, options)

    def get_history(self) -> list[dict[str, str]]:
        """A copy of the prompts and answers so far, as `{"role", "content"}` dicts."""
        return self._conversation.history()

    def clear(self) -> None:
        """Forget everything, a turn that is under way included."""
        self._conversation.clear()
