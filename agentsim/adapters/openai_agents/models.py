"""Hooks that put the Agents SDK's model calls behind the gate.

The gate is inside the SDK's retries and outside its timeout. The request is read from the closure
of the SDK's function that sends it. A wrapper around the model would not do, because the SDK checks
the model's class.
"""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any, TypeVar

from agents import FunctionTool, Model, ModelResponse, Usage
from agents.exceptions import ModelBehaviorError, ModelTimeoutError
from agents.models import get_default_model
from openai import OpenAIError
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItemDoneEvent

from agentsim.adapters.common.runs import AgentRun, override
from agentsim.adapters.common.translation import Offered
from agentsim.adapters.openai_agents.changes import changed_variables
from agentsim.adapters.openai_agents.messages import (
    FetchedResponse,
    prompt,
    read,
    settings_of,
    write,
)
from agentsim.adapters.openai_agents.model_names import model_named
from agentsim.engine.changes import UNCHANGED

UNREACHABLE = "it is no function tool, so the model's provider or the SDK runs it directly"
OnText = Callable[[str], None]
T = TypeVar("T")

fetched: contextvars.ContextVar[list[Any] | None]
fetched = contextvars.ContextVar("agentsim_fetched", default=None)
"""This collects what the OpenAI client returns in the running model call."""


class _DeferredModel(Model):
    """Stands in for a model that could not be made, as when its API key is missing.

    It makes the model only for a real call, so a replay or a person's answer needs no key.
    """

    def __init__(self, make: Callable[[], Model], name: str | None) -> None:
        self._make, self.model = make, (name or get_default_model()).removeprefix("openai/")

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        return await self._make().get_response(*args, **options)

    def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        return self._make().stream_response(*args, **options)


def get_model(_: AgentRun, original: Any, provider: Any, model_name: str | None) -> Any:
    try:
        return original(provider, model_name)
    except OpenAIError:
        return _DeferredModel(partial(original, provider, model_name), model_name)


async def fetch(found: list[Any], original: Any, *args: Any, **options: Any) -> Any:
    found[:] = [await original(*args, **options)]
    return found[0]


def respond(
    run: AgentRun, original: Any, *, get_response: Any, timeout: Any = None, **options: Any
) -> Any:
    async def ask(_: OnText) -> FetchedResponse:
        raw: list[Any] = []
        fetched.set(raw)
        return FetchedResponse(await _with_timeout(timeout, _changed(get_response)()), *raw)

    return original(get_response=partial(_ask, run, ask, get_response), **options)


def stream(
    run: AgentRun, original: Any, *, get_stream: Any, timeout: Any = None, **options: Any
) -> Any:
    async def attempt() -> AsyncIterator[Any]:
        events: list[Any] = []
        # This raises if a guardrail has tripped, which must not be logged as the model's failure.
        unread = [get_stream()]

        async def collect(show: OnText) -> FetchedResponse:
            send, own = _changed(get_stream), []
            async for event in unread.pop() if unread and send is get_stream else send():
                own.append(event)
                if event.type == "response.output_text.delta":
                    show(event.delta)
            events[:] = own
            return _final_response(own)

        response = await _ask(run, lambda s: _with_timeout(timeout, collect(s)), get_stream)
        for event in events[:-1]:
            yield event
        done = events[-1].response if events else Response.model_construct(usage=None)
        yield ResponseCompletedEvent(
            type="response.completed",
            sequence_number=len(events),
            response=done.model_copy(
                update={"output": response.output, "id": response.response_id or ""}
            ),
        )

    return original(get_stream=attempt, **options)


async def _with_timeout(timeout: float | None, attempt: Awaitable[T]) -> T:
    """Apply the model's timeout from the call's release on, so that a pause uses none of it."""
    try:
        async with asyncio.timeout(timeout) as deadline:
            return await attempt
    except TimeoutError:
        if timeout is None or not deadline.expired():
            raise
        raise ModelTimeoutError(timeout) from None


def _cells_of(send: Any) -> dict[str, Any]:
    return dict(zip(send.__code__.co_freevars, send.__closure__, strict=True))


def _changed(send: Any) -> Any:
    """Return `send`, or a copy of it whose variables have the user's changes."""
    if (change := override()) == UNCHANGED:
        return send
    cells = _cells_of(send)
    sent = {name: cell.cell_contents for name, cell in cells.items()}
    new, other, own = changed_variables(sent, change), change.model, sent["model"]
    if isinstance(other, str):
        provider = sent["run_config"].model_provider
        is_made = not isinstance(own, _DeferredModel)
        other = model_named(other, own, provider) if is_made else provider.get_model(other)
    new["model"] = own if other is None else other
    cells |= {name: CellType(value) for name, value in new.items()}
    return FunctionType(send.__code__, send.__globals__, closure=tuple(cells.values()))


def _final_response(events: list[Any]) -> FetchedResponse:
    if not events or not isinstance(events[-1], ResponseCompletedEvent):
        raise ModelBehaviorError("The model's stream ended without a complete response.")
    done = events[-1].response
    output = done.output or [e.item for e in events if isinstance(e, ResponseOutputItemDoneEvent)]
    usage = Usage()  # Only the log reads this. The SDK reads the event's own.
    if tokens := done.usage:
        usage = Usage(
            input_tokens=tokens.input_tokens or 0,
            output_tokens=tokens.output_tokens or 0,
            input_tokens_details=tokens.input_tokens_details,
        )
    return FetchedResponse(ModelResponse(output, usage, done.id), done)


async def _ask(
    run: AgentRun, ask: Callable[[OnText], Awaitable[FetchedResponse]], send: Any
) -> ModelResponse:
    """Hold one attempt at the gate. The request is read from the variables of `send`."""
    sent = {name: cell.cell_contents for name, cell in _cells_of(send).items()}
    offered: list[Offered] = []
    for tool in sent["all_tools"]:
        if isinstance(tool, FunctionTool):
            offered.append((tool.name, tool.description, tool.params_json_schema))
        else:
            run.offers_hosted(tool.name, UNREACHABLE)
    offered += [(h.tool_name, h.tool_description, h.input_json_schema) for h in sent["handoffs"]]
    given, name = sent["filtered"], getattr(sent["model"], "model", None)
    chat = run.chat(
        prompt(given.instructions, given.input),
        run.specs(offered),
        name if isinstance(name, str) else None,
        settings_of(sent),
    )
    reply, answer = await run.model(
        chat, partial(ask, chat.stream), read, applies="all", model_types=(Model, str)
    )
    response, is_the_providers = write(reply, answer and answer.response)
    run.notes["unsent"] = None if is_the_providers else given.input
    return response


def track_reply(run: AgentRun, original: Any, tracker: Any, response: Any) -> None:
    """Have the next request bring a reply that the user wrote or edited, as the server lacks it."""
    if (unsent := run.notes.get("unsent")) is None:
        original(tracker, response)
    else:
        run.notes["unsent"] = []  # The SDK tracks one reply more than once.
        tracker.rewind_input(unsent)
