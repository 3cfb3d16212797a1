"""Hooks that put a LiveKit session's model calls behind the gate.

The hook is around the agent's `llm_node`, so it sees whichever LLM the agent uses. LiveKit's
retries and fallbacks are inside that, so all of their attempts are one call.
"""

import contextlib
import contextvars
import inspect
from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from typing import Any

from livekit.agents.llm import LLM
from livekit.agents.llm.fallback_adapter import FallbackLLMStream
from livekit.agents.voice import agent_activity

from agentsim.adapters.common.runs import AgentRun, override
from agentsim.adapters.livekit.changes import changed_arguments
from agentsim.adapters.livekit.messages import (
    prompt,
    read,
    settings_of,
    share_signatures,
    text_of,
    write,
)
from agentsim.adapters.livekit.model_names import model_named
from agentsim.adapters.livekit.session import TextSession
from agentsim.engine.targets import TurnAborted


class _Attempts:
    """Logs the failed attempts of one model call. The first attempt raises `failure`, if given."""

    def __init__(self, run: AgentRun, failure: Exception | None) -> None:
        self._run, self.failure = run, failure
        self._last: Exception | None = None

    async def make(self, attempt: Any) -> None:
        if self._last is not None and (call := self._run.gate.current_call()) is not None:
            call.failed_attempt(self._last)  # Only now is it known that a handler has taken it.
        failure, self.failure, self._last = self.failure, None, None
        try:
            if failure is not None:
                raise failure
            await attempt()
        except Exception as error:
            self._last = error
            raise


attempts: contextvars.ContextVar[_Attempts | None]
attempts = contextvars.ContextVar("agentsim_attempts", default=None)


def open_stream(found: _Attempts, original: Any, stream: Any) -> Any:
    if not isinstance(stream, FallbackLLMStream):
        stream._run = partial(found.make, stream._run)
    return original(stream)


def infer(session: TextSession, original: Any, *, node: Any, **options: Any) -> Any:
    activity = agent_activity._AgentActivityContextVar.get()
    llms = _flatten_fallbacks(activity.llm)

    async def gated(chat_ctx: Any, tools: Any, settings: Any) -> AsyncIterator[Any]:
        if (run := await session.run_for(activity.agent)) is None:
            return
        specs = session.specs(tools, run)
        chat = run.chat(prompt(chat_ctx.items), specs, *settings_of(llms[0], settings))

        async def ask(failure: Exception | None = None) -> list[Any]:
            attempts.set(made := _Attempts(run, failure))
            if (other := override().model) is not None:
                other = model_named(other, llms[0]) if isinstance(other, str) else other
                llms.extend(_flatten_fallbacks(other))
                share_signatures(llms)
            answer = _call_node(node, other, chat_ctx, tools, settings)
            answer = await answer if inspect.isawaitable(answer) else answer
            chunks = [] if answer is None or isinstance(answer, AsyncIterable) else [answer]
            if isinstance(answer, AsyncIterable):
                async for chunk in answer:
                    chunks.append(chunk)
                    if text := text_of(chunk):
                        chat.stream(text)
            if made.failure is not None:  # The node has used none of LiveKit's LLMs.
                raise made.failure
            return chunks

        run.settle_from(chat)
        session.note_cap(run)
        with contextlib.suppress(TurnAborted):
            reply, chunks = await run.model(
                chat,
                ask,
                partial(read, llms),
                takes_failure=True,
                applies="text",
                model_types=(LLM, str),
            )
            for chunk in write(llms, reply, chunks):
                yield chunk

    return original(node=gated, **options)


def _call_node(node: Any, other: Any, chat_ctx: Any, tools: Any, settings: Any) -> Any:
    """Call the agent's `llm_node`, or the `other` LLM, with the user's changed text."""
    chat_ctx, tools = changed_arguments(chat_ctx, tools, override())
    if other is None:
        return node(chat_ctx, tools, settings)

    async def chunks() -> AsyncIterator[Any]:
        choice = settings.tool_choice
        async with other.chat(chat_ctx=chat_ctx, tools=tools, tool_choice=choice) as stream:
            async for chunk in stream:
                yield chunk

    return chunks()


def _flatten_fallbacks(llm: Any) -> list[Any]:
    inner = getattr(llm, "_llm_instances", None)
    return [each for member in inner for each in _flatten_fallbacks(member)] if inner else [llm]
