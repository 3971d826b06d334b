"""One call of `ask` or `stream`, from its start to exactly one end: a reply or an error."""

import asyncio
from typing import TYPE_CHECKING, cast

from clientagent.core.conversation import Conversation, Ticket, inside
from clientagent.core.loop import Loop
from clientagent.core.options import CallOptions, check_names, check_values
from clientagent.core.reporter import Reporter, Sink
from clientagent.core.route import overridden
from clientagent.errors import AbortError, AgentError, InputError
from clientagent.interrupts import abortable
from clientagent.messages import Reply
from clientagent.profiles import Profile
from clientagent.wire.plaintext import clean_text

if TYPE_CHECKING:
    from clientagent.core.agent import Agent


class Turn:
    def __init__(
        self, agent: "Agent", conversation: Conversation | None, prompt: str, options: CallOptions
    ) -> None:
        check_names(options, CallOptions.__optional_keys__)
        self.agent = agent
        self.conversation = conversation
        self.signal = options.get("signal")
        self._prompt = prompt
        self._options = options
        self._loop: Loop | None = None

    async def run(self, ticket: Ticket, sink: Sink | None = None) -> Reply:
        """Run the turn, streaming into the sink if there is one."""
        agent, conversation = self.agent, self.conversation
        prompt, profile, options = self._checked()
        reporter = Reporter(agent._events, sink, prompt, profile.id)
        loop = self._loop = Loop(agent, conversation, options, reporter)

        outer = inside.get()
        ahead = None if conversation is None else conversation.join(ticket)
        try:
            if conversation is not None:
                inside.set((*outer, ticket))
            reporter.tell("request:start")
            with agent._tracer.turn(profile) as record, abortable(self.signal):
                if ahead is not None:
                    await asyncio.wrap_future(ahead)
                reply, messages = await loop.run(prompt, profile)
                record(reply)
            if conversation is not None:
                conversation.commit(ticket, messages)
        except BaseException as error:
            shown = error if isinstance(error, Exception) else AbortError("The call was stopped.")
            self.describe(shown)
            self._leave(ticket, outer)
            reporter.tell("request:error", error=shown)
            if shown is error:
                await reporter.heard()
            raise
        self._leave(ticket, outer)
        reporter.tell("request:end", response=reply)
        await reporter.heard()
        return reply

    def describe(self, error: Exception) -> None:
        """Put on an error what the turn has said, done and spent so far."""
        if isinstance(error, AgentError) and self._loop is not None:
            self._loop.describe(error)

    def _checked(self) -> tuple[str, Profile, CallOptions]:
        prompt = clean_text(self._prompt).strip() if isinstance(self._prompt, str) else ""
        if not prompt:
            raise InputError("Prompt must be a non-empty string.")
        agent, options = self.agent, self._options
        if not options:
            return prompt, agent._active_profile(), agent._turn_options
        check_values(options)
        profile = agent._profile(options.get("profile"))
        agent._check_fallback(options)
        given = {name: value for name, value in options.items() if value is not None}
        options = cast(CallOptions, {**agent._turn_options, **given})
        return prompt, overridden(profile, options, "model", "temperature", "max_tokens"), options

    def _leave(self, ticket: Ticket, outer: tuple[Ticket, ...]) -> None:
        if self.conversation is not None:
            self.conversation.leave(ticket)
            inside.set(outer)
