"""Opening a settings panel in the view that fits where this program runs."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from clientagent.core.agent import Agent
from clientagent.core.document import MAX_IMPORT_BYTES
from clientagent.errors import InputError
from clientagent.panels.form import unused
from clientagent.panels.model import new_panel
from clientagent.panels.screens import Download
from clientagent.ports import PanelKind


def open_panel(kind: PanelKind, agent: Agent, strings: Mapping[str, Any]) -> None:
    """In a notebook this returns at once, and in a terminal once the panel is closed."""
    panel = new_panel(kind, agent, strings)
    if _in_kernel():
        from clientagent.panels.notebook import NotebookView

        NotebookView(panel).run()
    elif _on_terminal():
        from clientagent.panels.terminal import TerminalView

        TerminalView(panel, _read, _save).run()
    else:
        instead = "clientagent mcp" if kind == "mcp" else "clientagent profiles"
        raise InputError(
            "The settings panel needs a terminal or a notebook, and this program has neither. "
            f"`{instead}` changes the same settings without asking anything."
        )


def _in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _on_terminal() -> bool:
    streams = (sys.stdin, sys.stdout)
    return os.environ.get("TERM") != "dumb" and all(s is not None and s.isatty() for s in streams)


def _read(typed: str) -> bytes:
    # A file that is dragged onto a terminal arrives in quotes.
    path = os.path.expanduser(typed.strip().strip("'\""))
    if not os.path.isfile(path):
        raise InputError(f"There is no file at {os.path.abspath(path)}.")
    try:
        with open(path, "rb") as file:
            # One byte past the limit is enough for the import to refuse it.
            return file.read(MAX_IMPORT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None


def _save(download: Download) -> str:
    """Into the working folder, under a name that is free, and for the user's eyes only."""
    wanted = Path(download.name)
    try:
        taken = [path.stem for path in Path().glob(f"{wanted.stem}*{wanted.suffix}")]
        path = wanted.with_stem(unused(wanted.stem, "-", taken)).absolute()
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write(download.text + "\n")
    except OSError as error:
        raise InputError(f"Can't write {wanted} in this folder: {error.strerror}.") from None
    return str(path)
