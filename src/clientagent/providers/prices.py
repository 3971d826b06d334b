"""What a reply cost, by the genai-prices list. The list is native only, and is never refreshed."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from clientagent.messages import Usage


@dataclass(frozen=True, slots=True)
class ListedPrice:
    """Looks the cost up when it is called, since loading the list takes longer than a request."""

    url: str
    model: str
    usage: Usage
    # Some providers charge by the time of day.
    when: float
    # The usage as the provider wrote it.
    details: Any

    def __call__(self) -> float | None:
        usage = self.usage
        if not usage.input_tokens or usage.output_tokens is None or not (prices := _library()):
            return None
        from datetime import UTC, datetime

        try:
            counts = prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens or 0,
                cache_write_tokens=usage.cache_write_tokens or 0,
                input_audio_tokens=self._audio("prompt_tokens_details", "promptTokensDetails"),
                output_audio_tokens=self._audio(
                    "completion_tokens_details", "candidatesTokensDetails"
                ),
                cache_audio_read_tokens=self._audio("", "cacheTokensDetails"),
            )
            found = prices.calc_price(
                counts,
                self.model.removeprefix("models/"),
                provider_api_url=self.url,
                genai_request_timestamp=datetime.fromtimestamp(self.when, UTC),
            )
        except (LookupError, ValueError, TypeError, AttributeError):
            return None
        return float(found.total_price)

    def _audio(self, on_chat: str, on_gemini: str) -> int:
        """Audio costs several times as much as text."""
        details = self.details or {}
        kinds = {
            kind.get("modality"): kind.get("tokenCount") for kind in details.get(on_gemini, ())
        }
        return (details.get(on_chat) or {}).get("audio_tokens") or kinds.get("AUDIO") or 0


@cache
def _library() -> Any:
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices
