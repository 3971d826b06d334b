"""Getting a key by signing in to OpenRouter."""

from clientagent.errors import SignInError
from clientagent.fetching import Link, fetch
from clientagent.mcp.pkce import SignIn
from clientagent.ports import Request
from clientagent.providers.failures import parsed_or_text
from clientagent.wire.jsontext import dumps

_PAGE = "https://openrouter.ai/auth"
_KEYS = "https://openrouter.ai/api/v1/auth/keys"


async def get_key(link: Link, sign_in: SignIn) -> str:
    """Send the user there, and trade the code that comes back for a key."""
    code = await sign_in.code(_PAGE, {"callback_url": sign_in.redirect_uri})
    proof = {"code": code, "code_verifier": sign_in.verifier, "code_challenge_method": "S256"}
    response = await fetch(link, Request(_KEYS, {"content-type": "application/json"}, dumps(proof)))
    answer = parsed_or_text(bytes(response.body))
    if isinstance(answer, dict) and isinstance(key := answer.get("key"), str) and key:
        return key
    raise SignInError(f"OpenRouter gave no key for the sign-in ({response.status}). Try again.")
