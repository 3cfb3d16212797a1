"""Where a LiveKit session's model calls meet the gate.

The hook is around the agent's `llm_node`, so it sees whichever LLM the agent uses.
"""

import contextlib
import inspect
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from livekit.agents.voice import agent_activity

from agentsim.adapters.common.chats import Snapshot
from agentsim.adapters.common.hooks import intercept
from agentsim.adapters.livekit.messages import entries, read, text_of, write
from agentsim.adapters.livekit.session import Session, find
from agentsim.engine.calls import TurnAborted


@intercept(agent_activity, "perform_llm_inference", find)
def _infer(session: Session, original: Any, *, node: Any, **options: Any) -> Any:
    agent = agent_activity._AgentActivityContextVar.get().agent

    async def gated(chat_ctx: Any, tools: Any, settings: Any) -> AsyncIterator[Any]:
        if (link := await session.link_for(agent)) is None:
            return
        chat = link.chat(Snapshot(list(chat_ctx.items), entries), session.specs(tools, link))

        async def ask() -> list[Any]:
            answer = node(chat_ctx, tools, settings)
            answer = await answer if inspect.isawaitable(answer) else answer
            if not isinstance(answer, AsyncIterable):
                return [] if answer is None else [answer]
            chunks = []
            async for chunk in answer:
                chunks.append(chunk)
                if text := text_of(chunk):
                    chat.stream(text)
            return chunks

        link.settle(chat.transcript)
        session.note_cap(link)
        with contextlib.suppress(TurnAborted):
            for chunk in write(*await link.model(chat, ask, read)):
                yield chunk

    return original(node=gated, **options)
