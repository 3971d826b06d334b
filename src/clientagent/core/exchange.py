"""One request and its reply, tried again where that is safe and may help."""

import random
from collections.abc import Awaitable, Callable, Mapping

from clientagent.core.listeners import log
from clientagent.core.reporter import Reporter, Sink
from clientagent.errors import IdleTimeoutError, NetworkError, ProviderError
from clientagent.events import StreamEvent
from clientagent.fetching import Link
from clientagent.interrupts import Watchdog, sleep
from clientagent.messages import Part, Step
from clientagent.ports import Request
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.failures import http_failure, with_remedy
from clientagent.providers.reader import ReplyReader

MAX_RETRY_WAIT = 60.0
_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 8.0
_MAX_ERROR_BYTES = 2**20
# After a stream's last event, how long the end of the body is awaited to keep the connection.
_LINGER = 0.25


class Exchange:
    """Sends a request, and receives the response for the transport."""

    def __init__(
        self,
        link: Link,
        endpoint: Endpoint,
        emit: Callable[[StreamEvent], None] | None,
        sink: Sink | None,
    ) -> None:
        self.reader: ReplyReader | None = None
        self._link = link
        self._endpoint = endpoint
        self._emit = emit
        self._sink = sink

    @property
    def spoken(self) -> bool:
        """Whether any of the reply's words have come."""
        reader = self.reader
        return reader is not None and bool(reader.decoder.text or reader.decoder.reasoning)

    async def run(self, request: Request, reporter: Reporter | None) -> tuple[list[Part], Step]:
        attempt = 0
        while True:
            log.debug("Asking %s: %r", self._endpoint.profile.model, request)
            try:
                return await self._attempt(request)
            except (NetworkError, ProviderError) as error:
                attempt += 1
                wait = self._wait(error, attempt)
                if wait is None:
                    raise
                log.info("Trying again in %.1f seconds: %s", wait, error)
                if reporter is not None:
                    reporter.tell("request:retry", attempt=attempt, delay=wait, error=error)
            await sleep(self._link.host, wait)

    def _wait(self, error: NetworkError | ProviderError, attempt: int) -> float | None:
        """The seconds to wait before another attempt, or `None` if there is to be none."""
        if self.spoken or not error.retryable or attempt > self._link.max_retries:
            return None
        asked = error.retry_after if isinstance(error, ProviderError) else None
        if asked is None:
            backoff = min(_FIRST_WAIT * 2.0 ** min(attempt - 1, 10), _LONGEST_BACKOFF)
            return backoff * random.uniform(0.5, 1)
        return asked * random.uniform(1, 1.1) if asked <= MAX_RETRY_WAIT else None

    async def _attempt(self, request: Request) -> tuple[list[Part], Step]:
        link = self._link
        self.reader = None
        self._refusal: tuple[int, Mapping[str, str], bytearray] | None = None
        self._lingering = False
        self._watchdog = Watchdog(link.host, link.timeout, self._endpoint.preset.label)
        broken = None
        try:
            with self._watchdog:
                await link.transport.send(request, self)
        except NetworkError as error:
            broken = error
        return self._outcome(broken)

    def _outcome(self, broken: NetworkError | None) -> tuple[list[Part], Step]:
        if self._refusal is not None:
            raise self._refused()
        if self.reader is None:
            broken = broken or NetworkError("The transport gave no response.")
            raise with_remedy(broken, self._endpoint, self._link.host.origin)
        if isinstance(broken, IdleTimeoutError) and self.reader.decoder.stop is None:
            raise broken
        # A broken connection matters only if the reply is not whole, which the reader knows.
        return self.reader.finish()

    def _refused(self) -> ProviderError:
        assert self._refusal is not None
        status, headers, body = self._refusal
        return http_failure(self._endpoint, status, headers, bytes(body))

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._watchdog.heard()
        if 200 <= status < 300:
            self.reader = ReplyReader(self._endpoint, status, self._emit)
        else:
            self._refusal = (status, headers, bytearray())

    def feed(self, data: bytes) -> Awaitable[None] | None:
        if self._lingering:
            return None
        self._watchdog.heard()
        if self.reader is None:
            assert self._refusal is not None
            self._refusal[2].extend(data)
            if len(self._refusal[2]) > _MAX_ERROR_BYTES:
                raise self._refused()
            return None
        self.reader.feed(data)
        if self.reader.decoder.closed:
            self._lingering = True
            self._watchdog.restart(_LINGER)
        elif self._sink is not None and (lag := self._sink.lag()) is not None:
            return self._watchdog.pause(lag)
        return None
