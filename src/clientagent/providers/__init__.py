"""One pure codec for each wire, and the providers as data. Nothing here does I/O."""

from clientagent.providers.anthropic import Anthropic
from clientagent.providers.chat import Chat
from clientagent.providers.codec import Wire
from clientagent.providers.gemini import Gemini
from clientagent.providers.responses import Responses

WIRES: dict[str, Wire] = {
    "openai-compatible": Chat(),
    "openai-responses": Responses(),
    "anthropic-native": Anthropic(),
    "google-native": Gemini(),
}
