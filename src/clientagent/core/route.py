"""Where a turn's next request goes and what it asks: the profile in use, and those to fall to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from clientagent.core import budget
from clientagent.core.conversation import Conversation
from clientagent.core.listeners import log
from clientagent.core.options import CallOptions, ProfileChoice
from clientagent.errors import AgentError, InputError
from clientagent.messages import Attachment, Message
from clientagent.profiles import Profile
from clientagent.providers.codec import MODES, Query
from clientagent.providers.endpoint import Endpoint
from clientagent.tools.output import Output
from clientagent.tools.tool import Tool
from clientagent.wire.jsontext import dumps

if TYPE_CHECKING:
    from clientagent.core.agent import Agent


def overridden(profile: Profile, options: CallOptions, *names: str) -> Profile:
    """The profile with the call's own values for those fields."""
    given: Mapping[str, object] = options
    changes = {name: value for name in names if (value := given.get(name)) is not None}
    return replace(profile, **changes) if changes else profile  # type: ignore[arg-type]


class Route:
    """One turn's requests. `turn` is its own messages so far, and grows as it goes."""

    def __init__(
        self,
        agent: "Agent",
        conversation: Conversation | None,
        options: CallOptions,
        turn: list[Message],
        tools: Mapping[str, Tool],
        output: Output | None,
    ) -> None:
        self._agent = agent
        self._conversation = conversation
        self._options = options
        self._turn = turn
        self._tools = [tool.spec for tool in tools.values()] if tools else []
        self._output = output
        self._earlier = conversation.messages if conversation else ()
        self._choice = options.get("tool_choice")
        if self._choice == "required" and not tools:
            raise InputError("tool_choice is 'required', and the agent has no tools.")
        if self._choice not in (None, *MODES) and self._choice not in tools:
            raise InputError(
                f"tool_choice must be one of {', '.join([*MODES, *tools])}, not {self._choice!r}."
            )
        self.forced = None if self._choice in ("auto", "none") else self._choice
        """The call that the first round must make: `required`, or a tool's name."""
        self._fallbacks: list[ProfileChoice] | None = None
        self.left_out = 0
        """How many of the oldest messages do not fit the session's token budget."""
        self.repairing = False

    def begin(self, endpoint: Endpoint, instructions: Sequence[str | None]) -> None:
        """Choose the first endpoint, and how much of the conversation goes to it."""
        self._instructions = instructions
        self._use(endpoint)
        if self._conversation is not None and (room := self._conversation.token_budget):
            tools = dumps([(tool.name, tool.description, tool.parameters) for tool in self._tools])
            fixed = budget.estimate_all(self._system, tools, *self._turn)
            self.left_out = budget.first_kept(self._earlier, room - fixed)
            self._earlier = self._earlier[self.left_out :]

    def _use(self, endpoint: Endpoint) -> None:
        for part in self._turn[0].parts:
            if isinstance(part, Attachment) and not endpoint.carries(part):
                raise InputError(
                    f"{endpoint.preset.label} can't be sent {part.media_type} "
                    f"({part.name or 'an attachment'}) over {endpoint.profile.provider_type}. "
                    "Convert the file, or use another profile."
                )
        self.endpoint = endpoint
        layers = (endpoint.profile.system_prompt, *self._instructions)
        self._system = "\n\n".join([text for layer in layers if layer and (text := layer.strip())])
        self.constrained = self._output is not None
        """Whether the provider is asked to enforce the schema, and not just told of it."""
        if self._conversation is not None:
            self._conversation.keys |= endpoint.credentials

    async def fall_back(self) -> bool:
        """Go over to the next profile that can take this turn, if there is one."""
        if self._fallbacks is None:
            named = self._options.get("fallback")
            self._fallbacks = list(self.endpoint.profile.fallback if named is None else named)
        while self._fallbacks:
            try:
                profile = self._agent._profile(self._fallbacks.pop(0))
                profile = overridden(profile, self._options, "temperature", "max_tokens")
                self._use(await self._agent._endpoint(profile))
            except AgentError as error:
                log.warning("A fallback profile is passed over: %s", error)
            else:
                return True
        return False

    def query(self, stream: bool) -> Query:
        """The next request's content."""
        tools, choice, output = self._tools, self._choice, None
        if len(self._turn) > 1 and choice != "none":
            choice = None  # Forced in every round, a call would never be followed by an answer.
        if self._output is not None and self.constrained:
            if self.endpoint.schema_with_tools or not tools:
                output = self._output.spec
            elif self.repairing or choice == "none":
                output, tools = self._output.spec, []
        # Context is gone by the next turn, and a full budget moves the start with each one.
        continues = self._conversation is not None and not (
            self.left_out or self._options.get("context")
        )
        return Query(
            self._system,
            self._earlier,
            self._turn,
            tools,
            stream,
            tool_choice=choice if tools else None,
            effort=self._options.get("reasoning_effort"),
            output=output,
            left_out=self.left_out,
            sent_again=continues or (bool(tools) and choice != "none"),
            system_sent_again=self.endpoint.repeats(self._system),
        )
