"""Signing in to a server with OAuth, and keeping its tokens fresh.

What is stored for a server is one record: the address and issuer that it is bound to, the client
that was registered there, the scopes asked for, and the tokens. None of it goes anywhere else.
"""

import base64
import time
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import quote_plus, urlencode, urljoin

from clientagent import urls
from clientagent.errors import McpError, SignInError
from clientagent.mcp import headers
from clientagent.mcp.discovery import Authority, checked, discover, exchange, failure
from clientagent.mcp.http import ACCEPTS
from clientagent.mcp.pkce import SignIn, is_local, is_secure
from clientagent.mcp.target import Gate, Response, Target
from clientagent.mcp.values import list_of, object_of, text_of
from clientagent.messages import Json
from clientagent.ports import Request
from clientagent.wire.jsontext import dumps

_TOKEN_FIELDS = ("accessToken", "refreshToken", "renewAt")
_METHODS = ("none", "client_secret_basic", "client_secret_post")


class Keeper(Protocol):
    """Where the records are stored."""

    def _tokens(self, id: str) -> Json: ...

    def _keep_tokens(self, id: str, entry: Json | None) -> None: ...


class Authorizer:
    def __init__(self, target: Target, keeper: Keeper, options: Mapping[str, Any]) -> None:
        self._target = target
        self._keeper = keeper
        self._options = options
        self._gate = Gate(target.host)
        # A variable can move a server while its entry stays the same.
        self._bound = {"url": target.stored.url, "address": urls.public(target.server.url)}
        self.reload()

    def reload(self) -> None:
        """Take up the stored record, which another agent or program may have changed."""
        record = self._keeper._tokens(self._target.id)
        self._record = record if record.get("address") == self._bound["address"] else {}
        self._note_secrets(self._record)
        self._target.token = self._text("accessToken")

    def is_due(self) -> bool:
        """Whether the token is about to expire, and can be renewed."""
        due = self._record.get("renewAt")
        return isinstance(due, int | float) and due < time.time() and "refreshToken" in self._record

    async def renew(self) -> None:
        async with self._gate:
            self.reload()
            if self.is_due():
                await self._refresh()

    async def recover(self, error: McpError, refused: str, attempt: int) -> bool:
        """Try to get a better token than the one refused, and say whether there now is one."""
        challenge = self._target.challenge
        async with self._gate:
            self.reload()
            if self._target.token not in ("", refused):
                return True
            if error.status == 403:
                asked = self._text("scope").split()
                wider = _joined(*asked, *challenge.get("scope", "").split())
                if wider != _joined(*asked):
                    # Stored, since the sign-in may be started later and by another program.
                    self._keep(self._record | {"scope": wider})
                elif attempt > 1:
                    return False
            elif attempt == 1 and "refreshToken" in self._record and await self._refresh():
                return True
            has_key = "authorization" in self._target.server.headers
            if has_key or not self._options.get("auto_login"):
                return False
            await self.login(challenge)
        return True

    async def login(self, challenge: Mapping[str, str] | None = None) -> None:
        target, options = self._target, self._options
        if target.server.command:
            raise failure(target, "It runs on this device. Give it its keys in `env`.")
        try:
            with SignIn(target.host, options.get("open_url"), options.get("redirect_uri")) as trip:
                await self._sign_in(trip, challenge)
        except SignInError as error:
            raise failure(target, str(error)) from None

    async def _sign_in(self, trip: SignIn, challenge: Mapping[str, str] | None) -> None:
        target = self._target
        # In a page, a server's URL may be a path.
        address = urljoin(trip.redirect_uri, self._bound["address"])
        if not is_secure(address):
            raise failure(target, "It is not on HTTPS, so anyone on the way could read the token.")
        if challenge is None:
            probe = dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": {}})
            request = Request(target.server.url, {**target.server.headers, **ACCEPTS}, probe)
            refusal = await exchange(target, request)
            challenge = headers.challenge(refusal.headers.get("www-authenticate", ""))
        authority = await discover(target, address, challenge)
        metadata = authority.metadata
        record = await self._client(authority, trip.redirect_uri, address)
        record |= {"scope": self._scope(authority, challenge), "resource": authority.resource}
        record |= {"issuer": metadata["issuer"], "tokenEndpoint": metadata["token_endpoint"]}

        def check(query: Mapping[str, str]) -> None:
            promised = metadata.get("authorization_response_iss_parameter_supported")
            if (promised or "iss" in query) and query.get("iss") != metadata["issuer"]:
                raise SignInError("The answer did not come from the issuer that was asked.")

        asking = {"response_type": "code", "client_id": record["clientId"]}
        asking |= {"redirect_uri": trip.redirect_uri, "resource": authority.resource}
        asking |= {"scope": record["scope"]} if record["scope"] else {}
        code = await trip.code(metadata["authorization_endpoint"], asking, check)
        target.secrets |= {code, trip.verifier}
        grant = {"code": code, "code_verifier": trip.verifier, "redirect_uri": trip.redirect_uri}
        response = await self._ask_for_tokens(record, grant_type="authorization_code", **grant)
        if not (tokens := self._tokens_in(response)):
            raise failure(target, f"No token was given: {self._reason(response)}")
        self._keep(record | tokens)

    def _scope(self, authority: Authority, challenge: Mapping[str, str]) -> str:
        chosen = self._target.server.scope or challenge.get("scope", "")
        scopes = [*self._text("scope").split(), *(chosen.split() or authority.scopes)]
        if scopes and "offline_access" in list_of(authority.metadata.get("scopes_supported"), str):
            scopes.append("offline_access")
        return _joined(*scopes)

    async def _client(self, authority: Authority, redirect_uri: str, address: str) -> Json:
        """The client to sign in as: the user's, the app's, or one that is registered now."""
        target, metadata = self._target, authority.metadata
        offered = list_of(metadata.get("token_endpoint_auth_methods_supported"), str) or _METHODS
        usable = [method for method in _METHODS if method in offered] or ["none"]
        with_secret = next((method for method in usable if method != "none"), _METHODS[1])
        if id := target.server.client_id:
            if self._text("clientId") == id and self._text("issuer") != metadata["issuer"]:
                raise failure(target, "Its issuer has changed. Check its client_id, and log out.")
            return {"clientId": id, "method": with_secret}
        id = self._options.get("client_metadata_url") or ""
        if id and metadata.get("client_id_metadata_document_supported"):
            return {"clientId": id, "method": "none"}
        if not metadata.get("registration_endpoint"):
            raise failure(
                target,
                f"Register an OAuth app with {urls.origin(metadata['issuer'])}, and put its "
                "client_id in the server's entry. Or put a key in the entry's headers.",
            )
        about = {
            "client_name": "clientagent",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": usable[0],
            "application_type": "native" if is_local(redirect_uri) else "web",
        }
        url = checked(target, metadata["registration_endpoint"], address)
        json = {"content-type": "application/json", "accept": "application/json"}
        response = await exchange(target, Request(url, json, dumps(about)))
        given = object_of(response.json())
        if not (response.ok and text_of(given.get("client_id"))):
            raise failure(target, f"This app was not registered: {self._reason(response)}")
        return {
            "clientId": given["client_id"],
            "clientSecret": text_of(given.get("client_secret")),
            "method": text_of(given.get("token_endpoint_auth_method")) or with_secret,
        }

    async def _refresh(self) -> bool:
        record = self._record
        grant = {"grant_type": "refresh_token", "refresh_token": self._text("refreshToken")}
        response = await self._ask_for_tokens(record, **grant)
        tokens = self._tokens_in(response)
        if not tokens and response.status not in (400, 401):
            raise self._target.error(f"could not renew its sign-in: {self._reason(response)}")
        self.reload()
        # Meanwhile the user may have signed out, or another program may have renewed it. One that
        # was refused the same token, since ours came first, has thrown it away.
        discarded = tokens and "clientId" in self._record and not self._target.token
        if discarded or self._text("refreshToken") == grant["refresh_token"]:
            rest = {name: value for name, value in record.items() if name not in _TOKEN_FIELDS}
            self._keep(rest | ({"refreshToken": grant["refresh_token"]} | tokens if tokens else {}))
        return bool(self._target.token)

    async def _ask_for_tokens(self, record: Json, **form: str) -> Response:
        self._note_secrets(record)
        server, id = self._target.server, text_of(record.get("clientId"))
        secret = server.client_secret if id == server.client_id else record.get("clientSecret")
        sent = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
        form |= {"client_id": id, "resource": text_of(record.get("resource"))}
        if secret and record.get("method") == "client_secret_basic":
            pair = base64.b64encode(f"{quote_plus(id)}:{quote_plus(secret)}".encode()).decode()
            self._target.secrets.add(pair)
            sent["authorization"] = f"Basic {pair}"
        elif secret and record.get("method") != "none":
            form["client_secret"] = secret
        url = text_of(record.get("tokenEndpoint"))
        return await exchange(self._target, Request(url, sent, urlencode(form).encode()))

    def _tokens_in(self, response: Response) -> Json:
        given = object_of(response.json())
        token, life = text_of(given.get("access_token")), given.get("expires_in")
        tokens: Json = {"accessToken": token}
        if refresh := text_of(given.get("refresh_token")):
            tokens["refreshToken"] = refresh
        if isinstance(life, int | float) and 0 <= life < 2**32:
            tokens["renewAt"] = int(time.time() + life - min(life / 10, 60))
        self._note_secrets(tokens)
        return tokens if response.ok and token and token.isascii() and token.isprintable() else {}

    def _reason(self, response: Response) -> str:
        given = object_of(response.json())
        said = given.get("error_description") or given.get("error") or "no reason was given"
        return f"{self._target.quote(said)} ({response.status})."

    def _keep(self, record: Json) -> None:
        self._keeper._keep_tokens(self._target.id, record | self._bound)
        self.reload()

    def _note_secrets(self, record: Json) -> None:
        names = ("accessToken", "refreshToken", "clientSecret")
        self._target.secrets.update(text_of(record.get(name)) for name in names)

    def _text(self, name: str) -> str:
        return text_of(self._record.get(name))


def _joined(*scopes: str) -> str:
    return " ".join(dict.fromkeys(scopes))
