"""Where a sign-in ends in a page: a popup that comes back to the page's own origin.

The opener reads the popup's address. A sign-in page with a Cross-Origin-Opener-Policy cuts that
tie, so the page that loads in the popup also reports its address on a broadcast channel.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from pyodide.ffi import JsException, create_proxy

import js
from clientagent.errors import SignInError
from clientagent.interrupts import sleep
from clientagent.ports import Host

_CHANNEL = "clientagent-sign-in"
_CLOSED = "The sign-in window was closed."
_LOOK_SECONDS = 0.1
# A popup that was cut off also seems closed. So it counts as closed only if it was seen on the
# sign-in page for a while, and the focus has then stayed with our page.
_LOOKS_AWAY = 4
_LOOKS_UNTIL_GIVEN_UP = 30


class PopupRedirect:
    def __init__(
        self, host: Host, open_url: Callable[[str], object] | None, uri: str | None
    ) -> None:
        if not hasattr(js, "document"):
            raise SignInError("Signing in needs a page. It can't be done in a worker or in Node.")
        self._host = host
        self._open_url = open_url
        self.uri: str = urljoin(js.location.origin + js.location.pathname, uri or "")
        self._popup: Any = None
        if open_url is None:
            self._popup = js.window.open("about:blank", "_blank", "popup,width=520,height=720")
            if not self._popup:
                raise SignInError(
                    "The browser blocked the sign-in popup. Sign in from a click, or allow popups."
                )

    async def follow(
        self, url: str, is_ours: Callable[[Mapping[str, str]], bool]
    ) -> Mapping[str, str]:
        addresses: list[str] = []
        channel = js.BroadcastChannel.new(_CHANNEL)
        channel.onmessage = listener = create_proxy(lambda event: addresses.append(str(event.data)))
        try:
            if self._open_url is None:
                if self._popup.closed:
                    raise SignInError(_CLOSED)
                with suppress(JsException):
                    self._popup.location.replace(url)
            elif inspect.isawaitable(shown := self._open_url(url)):
                await shown
            looks = away = 0
            while looks < _LOOKS_UNTIL_GIVEN_UP:
                await sleep(self._host, _LOOK_SECONDS)
                if self._popup is not None:
                    # Its address can't be read while it is on another origin.
                    try:
                        addresses.append(self._popup.location.href)
                    except (JsException, AttributeError):
                        away += not self._popup.closed
                    gone = away >= _LOOKS_AWAY and self._popup.closed and js.document.hasFocus()
                    looks = looks + 1 if gone else 0
                while addresses:
                    if is_ours(query := dict(parse_qsl(urlsplit(addresses.pop()).query))):
                        return query
            raise SignInError(_CLOSED)
        finally:
            channel.close()
            listener.destroy()

    def close(self) -> None:
        if self._popup is not None:
            self._popup.close()


def hand_back() -> None:
    """In a page that a sign-in has come back to, tell the page that is waiting for it."""
    js.BroadcastChannel.new(_CHANNEL).postMessage(js.location.href)
    js.window.close()
