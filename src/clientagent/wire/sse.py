"""Server-sent events, read as the HTML standard says, in linear time however the bytes split."""

from clientagent.errors import LimitError

MAX_EVENT_BYTES = 64 * 2**20
FIELDS = (b"event", b"data", b"id", b"retry")
_MAX_STRAY_BYTES = 2**16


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

    def feed(self, read: bytes) -> list[tuple[str, str]]:
        """The events that this read completes."""
        if not read:
            return []
        if self._after_cr and read[0] == 0x0A:
            read = read[1:]
        self._after_cr = read[-1:] == b"\r"
        # On bytes this splits at CR and LF alone, which no UTF-8 character contains.
        lines = read.splitlines()
        rest = lines.pop() if read and read[-1] not in b"\r\n" else b""
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest

        events = []
        data = self._data
        for line in lines:
            if line[:6] == b"data: ":
                data.append(line[6:])
                self._size += len(line)
            elif line:
                self._field(line)
            else:
                if self._size > MAX_EVENT_BYTES:
                    break
                if data:
                    events.append((self._name, b"\n".join(data).decode("utf-8", "replace")))
                    data.clear()
                self._name = ""
                self._size = 0
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise LimitError(f"An event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB.")
        return events

    def unfinished(self) -> list[tuple[str, str]]:
        """At the end of the body, the event that lacked its blank line. It may be cut short."""
        return self.feed(b"\n\n\n")

    def _field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._name = value.decode("utf-8", "replace")
        elif name == b"data":
            self._data.append(value)
            self._size += len(line)
        elif name == b"id":
            if b"\0" not in value:
                self.last_id = value.decode("utf-8", "replace")
        elif name == b"retry":
            if value.isdigit() and len(value) < 10:
                self.retry_ms = int(value)
        elif name and len(self.stray) < _MAX_STRAY_BYTES:
            self.stray += line[:_MAX_STRAY_BYTES] + b"\n"
