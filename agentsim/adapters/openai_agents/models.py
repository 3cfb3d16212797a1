"""Where the Agents SDK's model calls meet the gate: inside its retries, outside its timeout."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from agents import FunctionTool, Model, ModelResponse, Usage
from agents.exceptions import ModelBehaviorError, ModelTimeoutError
from agents.models import get_default_model
from agents.usage import _response_usage_to_usage
from openai import OpenAIError
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItemDoneEvent

from agentsim.adapters.common.runs import AgentRun
from agentsim.adapters.common.translation import Offered
from agentsim.adapters.openai_agents.messages import Answer, prompt, read, settings_of, write
from agentsim.adapters.openai_agents.model_names import model_named
from agentsim.engine.branch import changed
from agentsim.engine.changes import UNCHANGED, Changed

UNREACHABLE = "it is no function tool, so the model's provider or the SDK runs it directly"
_AS_IT_IS = contextlib.nullcontext(False)
_contents = attrgetter("cell_contents")
Show = Callable[[str], None]
T = TypeVar("T")

fetched: contextvars.ContextVar[list[Any] | None]
fetched = contextvars.ContextVar("agentsim_fetched", default=None)
"""What the OpenAI client has returned in the running model call."""


class _Later(Model):
    """A model that could not be made, as for want of a key. A replay or a person needs none."""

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
        return _Later(partial(original, provider, model_name), model_name)


async def fetch(found: list[Any], original: Any, *args: Any, **options: Any) -> Any:
    found[:] = [await original(*args, **options)]
    return found[0]


def respond(
    run: AgentRun, original: Any, *, get_response: Any, timeout: Any = None, **options: Any
) -> Any:
    async def ask(_: Show) -> Answer:
        raw: list[Any] = []
        fetched.set(raw)
        with _as_changed(get_response):
            return Answer(await _within(timeout, get_response()), *raw)

    return original(get_response=partial(_ask, run, ask, get_response), **options)


def stream(
    run: AgentRun, original: Any, *, get_stream: Any, timeout: Any = None, **options: Any
) -> Any:
    async def attempt() -> AsyncIterator[Any]:
        events: list[Any] = []
        unread = [get_stream()]  # It raises if a guardrail has tripped: no fault of the model's.

        async def collect(show: Show) -> Answer:
            events.clear()
            with _as_changed(get_stream) as is_changed:
                async for event in unread.pop() if unread and not is_changed else get_stream():
                    events.append(event)
                    if event.type == "response.output_text.delta":
                        show(event.delta)
            return _whole(events)

        response = await _ask(run, lambda s: _within(timeout, collect(s)), get_stream)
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


async def _within(timeout: float | None, attempt: Awaitable[T]) -> T:
    """Apply the model's timeout from the call's release on, so that a pause uses none of it."""
    try:
        async with asyncio.timeout(timeout) as deadline:
            return await attempt
    except TimeoutError:
        if timeout is None or not deadline.expired():
            raise
        raise ModelTimeoutError(timeout) from None


def _as_changed(send: Any) -> contextlib.AbstractContextManager[bool]:
    return _AS_IT_IS if (change := changed()) == UNCHANGED else _swapped(send, change)


@contextlib.contextmanager
def _swapped(send: Any, change: Changed) -> Iterator[bool]:
    """`send`'s variables belong to this one request, and its retries."""
    cells = dict(zip(send.__code__.co_freevars, send.__closure__, strict=True))
    given, own = cells["filtered"].cell_contents, cells["model"].cell_contents
    before, other = given.instructions, change.model
    if isinstance(other, str):
        provider = cells["run_config"].cell_contents.model_provider
        is_made = not isinstance(own, _Later)
        other = model_named(other, own, provider) if is_made else provider.get_model(other)
    given.instructions = before if change.instructions is None else change.instructions
    cells["model"].cell_contents = own if other is None else other
    try:
        yield True
    finally:
        given.instructions, cells["model"].cell_contents = before, own


def _whole(events: list[Any]) -> Answer:
    if not events or not isinstance(events[-1], ResponseCompletedEvent):
        raise ModelBehaviorError("The model's stream ended without a complete response.")
    done = events[-1].response
    output = done.output or [e.item for e in events if isinstance(e, ResponseOutputItemDoneEvent)]
    usage = _response_usage_to_usage(done.usage) if done.usage else Usage()
    return Answer(ModelResponse(output, usage, done.id), done)


async def _ask(run: AgentRun, ask: Callable[[Show], Awaitable[Answer]], send: Any) -> ModelResponse:
    """`send` is the SDK's function that calls the model. Its variables are the request."""
    sent = dict(zip(send.__code__.co_freevars, map(_contents, send.__closure__), strict=True))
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
    # The SDK tries again by itself when a conversation is locked.
    is_handled = bool(sent["model_settings"].retry or sent["conversation_id"])
    reply, answer = await run.model(
        chat, partial(ask, chat.stream), read, is_handled=is_handled, kinds=(Model, str)
    )
    response, is_the_providers = write(reply, answer and answer.response)
    run.notes["unsent"] = None if is_the_providers else given.input
    return response


def track_reply(run: AgentRun, original: Any, tracker: Any, response: Any) -> None:
    """The server has no reply that was written or edited by hand, so the next request brings it."""
    if (unsent := run.notes.get("unsent")) is None:
        original(tracker, response)
    else:
        run.notes["unsent"] = []  # The SDK tracks one reply more than once.
        tracker.rewind_input(unsent)
