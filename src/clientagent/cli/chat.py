"""`clientagent chat`: a conversation, typed on a terminal or piped in a line at a time."""

import asyncio
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from clientagent import Agent, AgentError, InputError, create_agent
from clientagent.cli.console import interactive, note, print_error, safe_line
from clientagent.cli.inputs import piped_lines
from clientagent.cli.options import call_options, given
from clientagent.cli.saved import CHOICES, SavedChat
from clientagent.cli.turns import Turns

_COMMANDS = {
    "/attach": "Send a file or URL with the next message",
    "/model": "Show the model, or go on with another",
    "/profile": "Show the profile, or go on with another",
    "/usage": "Show the tokens and money spent",
    "/clear": "Start a new chat",
    "/help": "Show these commands",
    "/exit": "Leave, as Ctrl-D does",
}
_KEYS = "Alt-Enter adds a line. Ctrl-C stops a reply. // starts a message with a slash."
# A path such as /etc/hosts is the start of a message.
_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


class _Chat:
    def __init__(self, turns: Turns, resume: bool, saving: bool, options: dict[str, Any]) -> None:
        self._turns = turns
        self._saving = saving
        self._saved = SavedChat()
        self._attachments: list[str] = options.pop("attachments", [])
        last = self._saved.load_newest() if resume else dict.fromkeys(CHOICES)
        if "profile" in options:
            last["model"] = None
        self._options = last | options
        self.agent = turns.open_agent(self._options["profile"])
        self._talk_to(self.agent)
        self.session = self._saved.resume(self.agent) if resume else self.agent.create_session()

    def _talk_to(self, agent: Agent) -> None:
        profile = agent.get_active_profile()
        assert profile is not None
        self._profile = profile
        # By name, so that another active profile, chosen elsewhere, does not get this chat.
        self._options["profile"] = profile.id

    def talking_to(self) -> str:
        model = f"{self._profile.provider}/{self._options['model'] or self._profile.model}"
        return safe_line(model if model == self._profile.id else f"{self._profile.id} ({model})")

    async def send(self, prompt: str) -> None:
        # They go once, since one that can't be sent would make every later message fail too.
        attachments, self._attachments = self._attachments, []
        try:
            stream = self.session.stream(prompt, attachments=attachments, **given(self._options))
            await self._turns.show(stream)
        except BaseException:
            if attachments and interactive():
                note(f"No longer attached: {', '.join(attachments)}")
            raise
        if self._saving:
            self._saved.save(self.session, {name: self._options[name] for name in CHOICES})

    def obey(self, name: str, argument: str) -> None:
        match name:
            case "/attach" if argument:
                self._attachments.append(argument.strip("'\""))
                note("It goes with your next message.")
            case "/attach":
                raise InputError("Name a file or URL, as in: /attach photo.png")
            case "/model":
                self._options["model"] = argument or self._options["model"]
                note(f"Talking to {self.talking_to()}.")
            case "/profile":
                if argument:
                    self._talk_to(create_agent(argument))
                    self._options["model"] = None
                note(f"Talking to {self.talking_to()}.")
            case "/usage":
                usage = self.session.usage
                spent = [
                    "unknown" if count is None else f"{count:,}"
                    for count in (usage.input_tokens, usage.output_tokens)
                ]
                cost = "unknown" if usage.cost is None else f"${usage.cost:.4f}"
                note(f"Tokens in: {spent[0]}. Tokens out: {spent[1]}. Cost: {cost}.")
            case "/clear":
                self.session, self._saved = self.agent.create_session(), SavedChat()
                self._attachments = []
                note("This is a new chat.")
            case "/help":
                note("".join(f"{name:10}{what}\n" for name, what in _COMMANDS.items()) + _KEYS)
            case "/exit" | "/quit":
                raise EOFError
            case _:
                raise InputError(f"There is no command {name}. /help lists them.")

    def take(self, line: str, runner: asyncio.Runner) -> None:
        line = line.strip()
        if typed := _COMMAND.fullmatch(line):
            self.obey(typed[1].lower(), typed[2] or "")
        elif line:
            runner.run(self.send(line[1:] if line.startswith("//") else line))


@click.command("chat")
@click.option("-c", "--continue", "resume", is_flag=True, help="Go on with the last chat.")
@click.option("--no-save", is_flag=True, help="Keep no copy of this chat.")
@call_options
def command(resume: bool, no_save: bool, yes: bool, raw: bool, **options: Any) -> None:
    """Hold a conversation.

    Type /help for its commands. In piped input, each line is a message.
    """
    chat = _Chat(Turns(yes, raw), resume, not no_save, given(options))
    with asyncio.Runner() as runner:
        try:
            if interactive():
                _converse(chat, runner)
            for line in piped_lines():
                chat.take(line, runner)
        except EOFError:
            pass
        finally:
            runner.run(chat.agent.aclose())


def _converse(chat: _Chat, runner: asyncio.Runner) -> None:
    """Take what a person types, until `EOFError`. A failed turn does not end the chat."""
    note(f"Talking to {chat.talking_to()}. /help lists commands, Ctrl-D leaves.")
    if history := chat.session.get_history():
        last = safe_line(history[-2]["content"][:60])
        note(f"Going on after {len(history)} messages. You last wrote: {last}")
    read = _line_editor(runner)
    while True:
        try:
            line = read()
        except KeyboardInterrupt:
            continue
        try:
            chat.take(line, runner)
        except KeyboardInterrupt:
            note("Stopped. That turn is not kept.")
        except BrokenPipeError:
            raise
        except (AgentError, OSError) as error:
            print_error(error)
        click.echo(err=True)


def _line_editor(runner: asyncio.Runner) -> Callable[[], str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.output import create_output

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
    editor: PromptSession[str] = PromptSession(
        [("bold ansigreen", "> ")],
        completer=WordCompleter(list(_COMMANDS), meta_dict=_COMMANDS, sentence=True),
        complete_while_typing=False,
        reserve_space_for_menu=len(_COMMANDS),
        key_bindings=keys,
        output=create_output(sys.stderr),
    )
    # On the chat's own loop, so that its MCP servers are heard between turns too.
    return lambda: runner.run(editor.prompt_async(handle_sigint=False))
