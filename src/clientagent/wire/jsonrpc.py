"""JSON-RPC messages, alone or one to a line, read in linear time however the bytes split."""

from clientagent.errors import LimitError
from clientagent.messages import Json
from clientagent.wire.jsontext import loads_past_bom

MAX_MESSAGE_BYTES = 64 * 2**20
_KEPT_NOISE = 2**12


def check_size(size: int) -> None:
    """Refuse a message of this many bytes if it is past the limit."""
    if size > MAX_MESSAGE_BYTES:
        raise LimitError(f"A message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB.")


def parse(text: str) -> list[Json]:
    """The message, or the messages of a batch. Any other text has none."""
    try:
        value = loads_past_bom(text)
    except ValueError:
        return []
    return [
        message
        for message in (value if isinstance(value, list) else [value])
        if isinstance(message, dict) and _is_message(message)
    ]


def _is_message(value: Json) -> bool:
    # A line of a JSON log may have an `id` too.
    return "jsonrpc" in value or value.keys() in ({"id", "result"}, {"id", "error"})


class LineParser:
    """Turns reads into messages, and passes over what else a program prints."""

    def __init__(self) -> None:
        self.noise = b""
        """The end of what was no message."""
        self._line = bytearray()

    def feed(self, read: bytes) -> list[Json]:
        """The messages that this read completes."""
        *lines, rest = read.split(b"\n")
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest
        check_size(max(len(self._line), len(lines[0]) if lines else 0))
        messages = []
        for line in lines:
            text = line.decode("utf-8", "replace")
            # What was printed without a line end stands in front of the next message.
            found = parse(text) or parse(text[max(text.find('{"'), 0) :])
            if not found:
                self.noise = (self.noise + line[-_KEPT_NOISE:] + b"\n")[-_KEPT_NOISE:]
            messages += found
        return messages
