"""The three ways to ask, which an agent and its sessions share."""

import asyncio
import threading
from abc import ABC, abstractmethod
from typing import Unpack

from clientagent.core.blocking import block_on
from clientagent.core.conversation import Ticket
from clientagent.core.listeners import running_loop
from clientagent.core.options import CallOptions
from clientagent.core.stream import Stream
from clientagent.core.turn import Turn
from clientagent.messages import Reply


class Asker(ABC):
    @abstractmethod
    def _turn(self, prompt: str, options: CallOptions) -> Turn: ...

    async def ask(self, prompt: str, **options: Unpack[CallOptions]) -> Reply:
        """Send a prompt, run the tools that the model calls, and return its answer."""
        return await self._turn(prompt, options).run(Ticket(asyncio.current_task(), None))

    def ask_sync(self, prompt: str, **options: Unpack[CallOptions]) -> Reply:
        """`ask`, blocking. It also works inside a running loop, as in a notebook."""
        turn = self._turn(prompt, options)
        return block_on(turn.agent._host, turn.run(Ticket(threading.get_ident(), running_loop())))

    def stream(self, prompt: str, **options: Unpack[CallOptions]) -> Stream:
        """Like `ask`, but the text comes as it is written. Read it with `async for` or `for`."""
        return Stream(self._turn(prompt, options))
