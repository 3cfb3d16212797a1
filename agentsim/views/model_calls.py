"""A run's model calls as a DataFrame."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from agentsim.log.events import Event, unedited_origin
from agentsim.log.requests import Request, requests_of
from agentsim.log.tree import is_failure_of
from agentsim.providers.bills import price_of
from agentsim.views.timeline import data_frame

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "step": "int64",
    "agent": "text",
    "model": "text",
    "finish_reason": "text",
    "reasoning": "text",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cost": "float64",
    "duration": "float64",
    "source": "text",
    "origin": "text",
}


def model_calls(events: Sequence[Event]) -> "pd.DataFrame":
    return data_frame(_rows(events), _COLUMNS)


def totals(events: Sequence[Event]) -> list[Any]:
    """Return the real calls' input tokens, output tokens and cost. An unknown total is None."""
    rows = [
        r for r in _rows(events) if r["source"] in ("real", None) and r["finish_reason"] != "error"
    ]
    counts = ([row[name] for row in rows] for name in ("input_tokens", "output_tokens", "cost"))
    return [None if not known or None in known else sum(known) for known in counts]


def _rows(events: Sequence[Event]) -> list[dict[str, Any]]:
    requests = requests_of(events)
    endings: dict[int, Event] = {}
    for row, event in enumerate(events):
        step = event.model_step
        if step is None and is_failure_of(requests.get(event.step), event, row):
            step = event.step
        if step is not None and (step not in endings or endings[step].kind == "error"):
            endings[step] = event
    edited = {event.model_step for event in events if event.edited}
    return [_row(s, endings[s], requests.get(s), s in edited) for s in sorted(endings)]


def _row(step: int, ending: Event, request: Request | None, is_edited: bool) -> dict[str, Any]:
    first = unedited_origin(ending)
    source = first if ending.edited else ending.reply_source  # An edit takes back no tokens.
    asked = (request.recorded or request).model if request else None
    model = None if first == "manual" else ending.model or asked
    return {
        "step": step,
        "agent": ending.agent,
        "model": model,
        "finish_reason": "error" if ending.kind == "error" else ending.finish_reason,
        "reasoning": ending.reasoning,
        "input_tokens": ending.input_tokens,
        "output_tokens": ending.output_tokens,
        "cost": None if first == "manual" else _cost(model, asked, ending),
        "duration": ending.duration,
        "source": "replay" if request and request.reused else source,
        "origin": "edited" if is_edited and first != "manual" else first,
    }


def _cost(model: str | None, asked: str | None, reply: Event) -> float | None:
    """Return a call's cost, at the prices that genai-prices has for the day of the call."""
    day = None if reply.time is None else datetime.fromtimestamp(reply.time, UTC)
    bills = (reply.data or {}).get("bills")
    prices = [price_of(bill, asked, day) for bill in bills] if isinstance(bills, list) else []
    if prices and None not in prices:
        return sum(filter(None, prices))
    if model is None or reply.input_tokens is None or reply.output_tokens is None:
        return None
    import genai_prices

    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    usage = genai_prices.Usage(**{name: getattr(reply, name) or 0 for name in names})
    try:
        price = genai_prices.calc_price(
            usage, model.removeprefix("models/"), genai_request_timestamp=day
        )
    except (LookupError, ValueError):  # an unknown model, or counts that do not add up
        return None
    return float(price.total_price)
