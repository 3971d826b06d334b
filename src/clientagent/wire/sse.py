"""Server-sent events, read as the HTML standard says, in linear time however the bytes split."""

from clientagent.errors import LimitError

MAX_EVENT_BYTES = 64 * 2**20
FIELDS = (b"event", b"data", b"id", b"retry")
_MAX_STRAY_BYTES = 2**16
_CR, _LF = b"\r\n"


class EventParser:
    """Turns reads into `(event name, data)` pairs. The name is empty where none was given."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_ms: int | None = None
        self.stray = bytearray()
        """The first lines that were no field: a server may break off with a bare error body."""
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._name = ""
        self._after_cr = False

    def feed(self, read: bytes) -> list[tuple[str, bytes]]:
        """The events that this read completes."""
        if not read:
            return []
        if self._after_cr and read[0] == _LF:
            read = read[1:]
        last = read[-1] if read else _LF
        self._after_cr = last == _CR
        # On bytes this splits at CR and LF alone, which no UTF-8 character contains.
        lines = read.splitlines()
        rest = b"" if last == _LF or self._after_cr else lines.pop()
        if self._line and lines:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest

        events = []
        data, size = self._data, self._size
        for line in lines:
            if not line:
                if size > MAX_EVENT_BYTES:
                    break
                if data:
                    events.append((self._name, b"\n".join(data)))
                    data.clear()
                self._name = ""
                size = 0
            elif line[:6] == b"data: ":
                data.append(line[6:])
                size += len(line)
            elif line[:7] == b"event: ":
                self._name = line[7:].decode("utf-8", "replace")
            elif (value := self._field(line)) is not None:
                data.append(value)
                size += len(line)
        self._size = size
        if size + len(self._line) > MAX_EVENT_BYTES:
            raise LimitError(f"An event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB.")
        return events

    def unfinished(self) -> list[tuple[str, bytes]]:
        """At the end of the body, the event that lacked its blank line. It may be cut short."""
        return self.feed(b"\n\n\n")

    def _field(self, line: bytes) -> bytes | None:
        """Take any line, and return its value if it is data."""
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._name = value.decode("utf-8", "replace")
        elif name == b"data":
            return value
        elif name == b"id":
            if b"\0" not in value:
                self.last_id = value.decode("utf-8", "replace")
        elif name == b"retry":
            if value.isdigit() and len(value) < 10:
                self.retry_ms = int(value)
        elif name and len(self.stray) < _MAX_STRAY_BYTES:
            self.stray += line[:_MAX_STRAY_BYTES] + b"\n"
        return None
