"""The options that several subcommands take. Those of a call are named as `ask` names them."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from clientagent.providers.codec import Effort

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that gives a command all of these options."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


profile_option = click.option(
    "-p", "--profile", help="A profile's id, or PROVIDER/MODEL. The default is the active profile."
)

call_options = together(
    profile_option,
    click.option("-m", "--model", help="Another model of the profile's provider."),
    click.option("-s", "--system", "instructions", help="Instructions, after the profile's own."),
    click.option(
        "-a",
        "--attach",
        "attachments",
        multiple=True,
        metavar="FILE|URL",
        help="An image, PDF, audio or text file. Repeatable.",
    ),
    click.option("-t", "--temperature", type=float, metavar="X", help="How much the words vary."),
    click.option("--max-tokens", type=int, metavar="N", help="Cut a reply after this many tokens."),
    click.option(
        "--effort",
        "reasoning_effort",
        type=click.Choice(get_args(Effort), case_sensitive=False),
        help="How much the model thinks first.",
    ),
    click.option("--tool-choice", help="auto, none, required, or a tool's name."),
    click.option(
        "--fallback",
        multiple=True,
        metavar="PROFILE",
        help="Try this profile on an outage or a rate limit. Repeatable.",
    ),
    click.option("--token-cap", type=int, metavar="N", help="Stop a turn at this many tokens."),
    click.option("--cost-cap", type=float, metavar="USD", help="Stop a turn at this cost."),
    click.option("-y", "--yes", is_flag=True, help="Allow every MCP tool call without asking."),
    click.option("--raw", is_flag=True, help="Show Markdown as the model wrote it."),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only the options that the user gave, a repeatable one as a list."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value not in (None, ())
    }
