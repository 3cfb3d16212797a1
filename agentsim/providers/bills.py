"""What a reply cost. genai-prices reads the provider's own counts, of which it knows the most."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from agentsim.providers.codec import Codec, Data, name_after, only

# genai-prices' names for each API. A provider's own is its "default".
_FLAVORS = {
    "chat_completions": ("chat", "default"),
    "responses": ("responses",),
    "anthropic": ("anthropic", "default"),
    "gemini": ("default",),
    "converse": ("default",),
}
_UNKNOWN = (LookupError, ValueError, TypeError, AttributeError)


def bill_of(codec: Codec, url: str, whole: Data) -> Data | None:
    """Return the part of a reply that its price is read from, and where it came from.

    `url` is empty if that is not known.
    """
    if not (usage := only(whole, "usage", "usageMetadata")) or codec.name not in _FLAVORS:
        return None
    parts = urlsplit(url)
    server = url and f"{parts.scheme}://{parts.hostname}{parts.path}"
    model = whole.get("model") or whole.get("modelVersion")
    return {"api": codec.name, "url": server, "model": model, **usage}


def price_of(bill: Data, asked: str | None, day: datetime | None) -> float | None:
    """Return the list price of a reply that was asked of the model `asked`, if it is known."""
    import genai_prices

    with contextlib.suppress(*_UNKNOWN):  # A file may hold anything.
        for name, seller in _sellers(bill, asked):
            reply = bill | {"model": name, "modelVersion": name}
            for flavor in _FLAVORS[bill["api"]]:
                with contextlib.suppress(*_UNKNOWN):
                    usage = genai_prices.extract_usage(reply, api_flavor=flavor, **seller)
                    return float(usage.calc_price(genai_request_timestamp=day).total_price)
    return None


def _sellers(bill: Data, asked: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a model's name and its provider: by the address if that is known, else by the name."""
    import genai_prices

    given = (bill["model"], asked, name_after("/model/", bill["url"]))
    names = [name.removeprefix("models/") for name in given if isinstance(name, str)]
    for name in names:
        yield name, {"provider_api_url": bill["url"]}
    for name in names:
        if bill["api"] == "converse":
            yield name, {"provider_id": "aws"}
        elif "/" in name:
            yield name, {"provider_id": "openrouter"}
        with contextlib.suppress(*_UNKNOWN):
            maker = genai_prices.calc_price(genai_prices.Usage(), name).provider
            yield name, {"provider_id": maker.id}
