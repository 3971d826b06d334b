"""The `clientagent` command. Subcommand NAME is `command` in the module of that name."""

import gc
import io
import logging
import sys
from importlib import import_module
from typing import Any

import click

from clientagent.cli.console import Warnings, print_error
from clientagent.errors import AgentError
from clientagent.version import VERSION

INTERRUPTED = 130

_COMMANDS = ("ask", "chat", "config", "profiles", "mcp", "models", "doctor", "web")


class _LazyGroup(click.Group):
    """Imports only the subcommand that runs, and reports how it failed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (KeyboardInterrupt, click.Abort):
            if sys.stderr.isatty():
                click.echo(err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Click ends quietly on this one.
            raise
        except (AgentError, OSError) as error:
            print_error(error)
            ctx.exit(1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="clientagent %(version)s")
def group() -> None:
    """Ask an AI model, with your own key or a local model.

    \b
      clientagent config
      clientagent ask "Write a haiku about pipes"
      git diff | clientagent ask "Review this"
    """


def main() -> None:
    """Run the command line, and exit."""
    # A reply may hold any character, whatever the locale, and a pipe gets its exact line ends.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="")
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logging.getLogger("clientagent").addHandler(Warnings(logging.WARNING))
    try:
        group(prog_name="clientagent")
    finally:
        # The last collection would only walk over every module that was loaded.
        gc.freeze()
