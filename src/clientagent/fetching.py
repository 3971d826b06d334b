"""A request whose whole response is wanted at once: a list of models, a token, a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from clientagent import urls
from clientagent.errors import LimitError
from clientagent.interrupts import Watchdog
from clientagent.ports import Host, Request, Transport


@dataclass(frozen=True, slots=True)
class Link:
    """How an agent reaches the network, and how patient it is."""

    host: Host
    transport: Transport
    max_retries: int
    timeout: float | None


@dataclass(slots=True, repr=False)
class Response:
    """A response, collected read by read."""

    _who: str
    _limit: int
    _watchdog: Watchdog
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._watchdog.heard()
        self.status, self.headers = status, headers

    def feed(self, data: bytes) -> None:
        self._watchdog.heard()
        self.body += data
        if len(self.body) > self._limit:
            raise LimitError(f"{self._who} sent more than the limit of {self._limit >> 20} MiB.")


async def fetch(link: Link, request: Request, limit: int = 16 * 2**20) -> Response:
    """Send the request once, and return the response whatever its status."""
    who = urls.public(request.url)
    with Watchdog(link.host, link.timeout, who) as watchdog:
        response = Response(who, limit, watchdog)
        await link.transport.send(request, response)
    return response
