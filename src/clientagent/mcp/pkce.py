"""Sending the user to a sign-in page and getting a code back, with PKCE. It knows no provider."""

import base64
import hashlib
import secrets
from collections.abc import Callable, Mapping
from typing import Self
from urllib.parse import urlencode, urlsplit

from clientagent import urls
from clientagent.errors import IdleTimeoutError, SignInError
from clientagent.interrupts import Watchdog
from clientagent.ports import STATE_PREFIX, Host

MAX_SIGN_IN_SECONDS = 600


def is_secure(url: str) -> bool:
    """Whether a URL is HTTPS, or HTTP that stays on this device."""
    origin = urls.origin(url)
    return origin.startswith("https:") or (bool(origin) and is_local(url))


def is_local(url: str) -> bool:
    """Whether a URL leads to this device."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class SignIn:
    """One attempt. In a page this opens a popup, so make it before anything is awaited."""

    def __init__(
        self, host: Host, open_url: Callable[[str], object] | None, redirect_uri: str | None
    ) -> None:
        self._host = host
        self._redirect = host.open_redirect(open_url, redirect_uri)
        self.redirect_uri = self._redirect.uri
        self.verifier = secrets.token_urlsafe(32)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._redirect.close()

    async def code(
        self,
        page: str,
        parameters: Mapping[str, str],
        check: Callable[[Mapping[str, str]], None] | None = None,
    ) -> str:
        """Show the page, and return the code. `check` sees the redirect's query first."""
        if not is_secure(page):
            raise SignInError(f"The sign-in page {urls.public(page)[:200]!r} is not on HTTPS.")
        state = STATE_PREFIX + secrets.token_urlsafe(16)
        digest = hashlib.sha256(self.verifier.encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        proof = {"state": state, "code_challenge": challenge, "code_challenge_method": "S256"}
        url = f"{page}{'&' if '?' in page else '?'}{urlencode({**parameters, **proof})}"

        def is_ours(query: Mapping[str, str]) -> bool:
            # Some providers leave the state out of a refusal.
            return query["state"] == state if "state" in query else "error" in query

        try:
            with Watchdog(self._host, MAX_SIGN_IN_SECONDS, "Sign-in"):
                query = await self._redirect.follow(url, is_ours)
        except IdleTimeoutError:
            minutes = MAX_SIGN_IN_SECONDS // 60
            raise SignInError(f"The sign-in was not finished within {minutes} minutes.") from None
        if check is not None:
            check(query)
        if "error" in query or not query.get("code"):
            reason = query.get("error_description") or query.get("error") or "no code came back"
            raise SignInError(f"The sign-in was refused: {reason[:300]!r}.")
        return query["code"]
