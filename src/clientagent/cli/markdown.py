"""Markdown for a terminal, a line at a time.

A reply is shown while it is written, and a row that has scrolled away can't be changed. So a line's
look depends only on the lines before it, and each is rendered once. Only a table waits for its end.
"""

import re
from collections.abc import Callable
from copy import copy
from functools import cache
from typing import TYPE_CHECKING

from clientagent.cli.console import safe

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

LONGEST_STYLED = 10_000
"""A longer line is shown as it is."""

_STYLES = {
    "strong_open": "\x1b[1m",
    "strong_close": "\x1b[22m",
    "em_open": "\x1b[3m",
    "em_close": "\x1b[23m",
    "s_open": "\x1b[9m",
    "s_close": "\x1b[29m",
    "link_open": "\x1b[4m",
}
_STYLE = re.compile(r"\x1b\[[\d;]*m")
_MARKUP = re.compile(r"[*_`~\[\\&]")
_FENCE = re.compile(r"( *(?:[-*+] +|\d+[.)] +)?)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)")
_RULE = re.compile(r" *([-*_])(?: *\1){2,} *")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(.*)")
_MARGIN = re.compile(r"((?: *> ?)*)( *)([-*+] +|\d{1,9}[.)] +)?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_TABLE_RULE = re.compile(r"(?: *\| *:?-+:?)+ *\|? *")


class Renderer:
    """Turns lines of terminal-safe text into rows that are ready to print."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._fence = ""
        self._fence_indent = 0
        self._highlight: Callable[[str], str] = str
        self._table: list[str] = []
        # Indented lines go on with a list's item, and are code anywhere else.
        self._in_list = False

    def add(self, line: str) -> list[str]:
        """The rows that this line settles."""
        if self._fence:
            mark = line.strip()
            indent = len(line) - len(line.lstrip(" "))
            closes = mark.startswith(self._fence) and not mark.strip(self._fence[0])
            if closes and indent < self._fence_indent + 4:
                self._fence = ""
                return [_dim(line)]
            return [self._highlight(line) if len(line) <= LONGEST_STYLED else line]
        if line.lstrip().startswith("|"):
            self._table.append(line)
            return []
        rows = self.finish()
        if fence := _FENCE.match(line):
            self._fence, self._fence_indent = fence[2], len(fence[1])
            self._highlight = _highlighter(fence[3])
            return [*rows, _dim(line)]
        return rows + self._prose(line)

    def preview(self, line: str, height: int) -> list[str]:
        """The last rows of what is not settled yet, with this line so far."""
        rows = self._table[-height:]
        if line:
            rows += [line] if self._fence or self._table else copy(self)._prose(line)
        return rows[-height:]

    def finish(self) -> list[str]:
        """The rows of a table that is still waiting."""
        lines, self._table = self._table, []
        if len(lines) > 1 and _TABLE_RULE.fullmatch(lines[1]):
            return _table(lines, self.width)
        return lines

    def _prose(self, line: str) -> list[str]:
        if _RULE.fullmatch(line):
            return [_dim("─" * self.width)]
        if heading := _HEADING.match(line):
            style = "1;4" if len(heading[1]) == 1 else "1;35"
            return _wrap(f"\x1b[{style}m{_inline(heading[2])}\x1b[0m", "", "", self.width)
        margin = _MARGIN.match(line)
        assert margin is not None
        quotes, indent, marker = margin.groups("")
        if marker or (line.strip() and not indent):
            self._in_list = bool(marker)
        elif len(indent) >= 4 and not self._in_list:
            return [line]
        left = _dim("│ " * quotes.count(">")) + indent if quotes else indent
        marker = "• " if marker[:1] in ("-", "*", "+") else marker
        text = _inline(line[margin.end() :])
        return _wrap(text, left + marker, left + " " * len(marker), self.width)


def _dim(text: str) -> str:
    return f"\x1b[2m{text}\x1b[22m"


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # With HTML on, the `<String>` of `List<String>` would be a tag, and vanish.
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("image")


def _inline(text: str) -> str:
    if len(text) > LONGEST_STYLED or not _MARKUP.search(text):
        return text
    pieces = []
    address: object = ""
    for token in _parser().parseInline(text)[0].children or ():
        # An entity such as `&#x202e;` has only now become a character.
        content = token.content if token.content.isprintable() else safe(token.content)
        if token.type == "code_inline":
            content = f"\x1b[36m{content}\x1b[39m"
        elif token.type == "link_open":
            address = "" if token.markup == "autolink" else token.attrs["href"]
        elif token.type == "link_close":
            content = "\x1b[24m" + (f" ({safe(str(address))})" if address else "")
        pieces.append(_STYLES.get(token.type, content))
    return "".join(pieces)


def unstyled(text: str) -> str:
    """Rendered text without its colours and emphasis."""
    return _STYLE.sub("", text) if "\x1b" in text else text


def _cells(text: str) -> int:
    text = unstyled(text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrap(text: str, first: str, following: str, width: int) -> list[str]:
    """Break at spaces. The terminal breaks a longer word, so that an address can be copied."""
    room = width - _cells(first)
    if _cells(text) <= room or room < 10:
        return [first + text]
    rows: list[list[str]] = [[]]
    used = -1
    for word in text.split(" "):
        size = _cells(word) + 1
        if used + size > room and used > 0:
            rows.append([])
            used = -1
        rows[-1].append(word)
        used += size
    return [(following if index else first) + " ".join(row) for index, row in enumerate(rows)]


@cache
def _highlighter(language: str) -> Callable[[str], str]:
    if not language:
        return str
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        lexer = get_lexer_by_name(language)
    except ClassNotFound:
        return str
    formatter = TerminalFormatter()
    return lambda line: highlight(line, lexer, formatter).replace("\n", "")


def _table(lines: list[str], width: int) -> list[str]:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    head, rule, *body = (
        [cell.strip() for cell in _CELL_BORDER.split(line.strip()[1:].removesuffix("|"))]
        for line in lines
    )
    if any(len(row) != len(rule) for row in (head, *body)) or len(rule) * 6 > width:
        return lines

    def styled(cell: str) -> Text:
        return Text.from_ansi(_inline(cell.replace("\\|", "|")))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for cell, mark in zip(head, rule, strict=True):
        right = mark.endswith(":") and not mark.startswith(":")
        table.add_column(styled(cell), overflow="fold", justify="right" if right else "left")
    for row in body:
        table.add_row(*map(styled, row))
    console = Console(width=width, force_terminal=True)
    with console.capture() as capture:
        console.print(table)
    return [row.rstrip() for row in capture.get().removesuffix("\n").split("\n")]
