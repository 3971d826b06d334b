"""A session: an agent's conversation that remembers its turns."""

from typing import TYPE_CHECKING

from clientagent.core import saved
from clientagent.core.asker import Asker
from clientagent.core.conversation import Conversation
from clientagent.core.options import CallOptions
from clientagent.core.turn import Turn
from clientagent.messages import Usage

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

    @property
    def usage(self) -> Usage:
        """What all its requests have spent, those of failed and cleared turns too."""
        return Usage.total(self._conversation.spent.copy())

    def to_json(self) -> str:
        """The whole conversation, for `create_session` to resume. It holds no key."""
        return saved.write(self._conversation)

    def clear(self) -> None:
        """Forget the conversation, a turn that is under way included."""
        self._conversation.clear()
