"""An agent's way to its providers: endpoints, the doctor, lists of models, and signing in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from clientagent.core import doctor, models
from clientagent.core.doctor import Diagnosis
from clientagent.core.mcp_access import McpAccess
from clientagent.core.options import ProfileChoice
from clientagent.errors import AbortError, AgentError, StorageError
from clientagent.interrupts import AbortSignal, abortable
from clientagent.messages import Model
from clientagent.profiles import Profile
from clientagent.providers.endpoint import Endpoint
from clientagent.providers.presets import PRESETS, preset_for

_MAX_ENDPOINTS = 16


class Connection(McpAccess):
    _endpoints: dict[str, tuple[Profile, Endpoint]]

    async def check(
        self, profile: ProfileChoice | None = None, *, signal: AbortSignal | None = None
    ) -> Diagnosis:
        """Try a profile, or the active one, for a few tokens, and say what is wrong if it fails."""
        try:
            with abortable(signal):
                endpoint = await self._endpoint(self._profile(profile))
                return await doctor.examine(self._link, endpoint)
        except AbortError:
            raise
        except AgentError as error:
            return doctor.failed(error.cause, str(error))

    async def list_models(
        self, profile: ProfileChoice | None = None, *, signal: AbortSignal | None = None
    ) -> list[Model]:
        """The models that a profile's provider offers. A provider's name will do for a profile."""
        if isinstance(profile, str) and profile.strip().lower() in PRESETS:
            stored = None
            with suppress(StorageError):
                stored = self.load_profile(profile)
            profile = stored or {"provider": profile}
        if isinstance(profile, Mapping):
            profile = models.about_no_model(dict(profile))
        chosen = self._profile(profile)
        if (embedded := preset_for(chosen.provider).embedded) and not chosen.base_url:
            return [Model(name, name) for name in embedded]
        with abortable(signal):
            return await models.list_models(self._link, await self._endpoint(chosen))

    async def find_local_models(
        self, urls: Sequence[str] | None = None, *, signal: AbortSignal | None = None
    ) -> list[Profile]:
        """An unsaved profile for each model at those base URLs, or at local servers' usual ones."""
        with abortable(signal):
            return await models.find_local(self._link, [urls] if isinstance(urls, str) else urls)

    async def sign_in_with_openrouter(self, *, signal: AbortSignal | None = None) -> str:
        """Let the user sign in, and return their new key. In a page, call it from a click."""
        from clientagent.core import openrouter
        from clientagent.mcp.pkce import SignIn

        options = self._mcp_options
        sign_in = SignIn(self._host, options.get("open_url"), options.get("redirect_uri"))
        with sign_in, abortable(signal):
            return await openrouter.get_key(self._link, sign_in)

    async def _endpoint(self, profile: Profile) -> Endpoint:
        host = self._host
        known, endpoint = self._endpoints.get(profile.id) or (None, None)
        if endpoint and (known is profile or known == profile) and endpoint.is_current():
            return endpoint
        if preset_for(profile.provider).embedded and not profile.base_url:
            base_url, key = await host.serve_model(profile.model)
            served = replace(profile, base_url=base_url, api_key=key)
            return Endpoint(served, host.environ, host.in_page)
        filled = profile
        if profile.api_key_in_keychain:
            filled = await host.offload(lambda: self._keychain.filled(profile))
        if len(self._endpoints) >= _MAX_ENDPOINTS:
            self._endpoints.clear()
        endpoint = Endpoint(filled, host.environ, host.in_page)
        self._endpoints[profile.id] = (profile, endpoint)
        return endpoint
