"""Limits on what a turn may spend, and on how much of a conversation it sends."""

from collections.abc import Sequence
from dataclasses import dataclass

from clientagent.errors import BudgetError
from clientagent.messages import (
    Attachment,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from clientagent.wire.jsontext import dumps

# No tokenizer fits every model, so sizes are estimated, and on the high side of English prose.
_BYTES_PER_TOKEN = 3.5
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 1600
_FILE_BYTES_PER_TOKEN = 30


@dataclass(slots=True)
class Caps:
    """The most that `whose` may spend. Usage is known only after a request, so one can overrun."""

    whose: str
    tokens: int | None
    cost: float | None
    # About how many tokens were paid for and never reported, in replies that broke off.
    unreported: int = 0

    def check(self, spent: list[Usage], going_on: bool) -> None:
        """Raise if a cap is passed, or with `going_on` if nothing is left for another request."""
        reported = sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in spent)
        tokens = reported + self.unreported
        if self.tokens is not None:
            # Some servers report zeros in place of nothing.
            if any(not usage.input_tokens or usage.output_tokens is None for usage in spent):
                raise BudgetError("token_cap can't be kept: the provider does not report tokens.")
            if tokens > self.tokens or (going_on and tokens == self.tokens):
                raise BudgetError(
                    f"The {self.whose} was stopped: it has used {tokens} tokens, "
                    f"and its token_cap is {self.tokens}."
                )
        if self.cost is not None and spent:
            if (cost := Usage.total(spent).cost) is None:
                raise BudgetError(
                    "cost_cap can't be kept: the provider reports no cost, and the model's price "
                    "is not known. Give the agent a `price` function, or use token_cap."
                )
            cost *= tokens / reported if reported else 1
            if cost > self.cost or (going_on and cost == self.cost):
                raise BudgetError(
                    f"The {self.whose} was stopped: it has cost ${cost:g}, "
                    f"and its cost_cap is ${self.cost:g}."
                )


def first_kept(messages: Sequence[Message], room: float) -> int:
    """Where the newest whole turns that fit in `room` tokens begin."""
    start = len(messages)
    for index in reversed(range(len(messages))):
        if (room := room - estimate(messages[index])) < 0:
            break
        if messages[index].role == "user":
            start = index
    return start


def estimate_all(*contents: Message | str | bytes) -> float:
    return sum(map(estimate, contents))


def estimate(content: Message | Part | str | bytes) -> float:
    """About how many tokens it is."""
    match content:
        case bytes():
            return len(content) / _BYTES_PER_TOKEN
        case str():
            return estimate(content.encode("utf-8", "replace"))
        case Message():
            return _TOKENS_PER_MESSAGE + sum(map(estimate, content.parts))
        case Text() | Reasoning():
            return estimate(content.text)
        case ToolCall():
            return estimate(content.name) + estimate(dumps(content.arguments))
        case ToolResult():
            return estimate(content.content) + sum(map(estimate, content.attachments))
        case Attachment("text/plain"):
            return estimate(content.data)
        case Attachment():
            size = 0 if content.media_type.startswith("image/") else len(content.data)
            return max(_TOKENS_PER_IMAGE, size / _FILE_BYTES_PER_TOKEN)
    return estimate(dumps(content.state))
