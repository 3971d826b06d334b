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

    def __call__(self) -> float | None:
        usage = self.usage
        if usage.input_tokens is None or usage.output_tokens is None or not (prices := _library()):
            return None
        from datetime import UTC, datetime

        try:
            counts = prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_tokens or 0,
                cache_write_tokens=usage.cache_write_tokens or 0,
            )
            found = prices.calc_price(
                counts,
                self.model.removeprefix("models/"),
                provider_api_url=self.url,
                genai_request_timestamp=datetime.fromtimestamp(self.when, UTC),
            )
        except (LookupError, ValueError):
            return None
        return float(found.total_price)


@cache
def _library() -> Any:
    try:
        import genai_prices
    except ImportError:
        return None
    return genai_prices
