"""Hooks that put LangChain's chat models behind the gate, inside middleware and nodes."""

import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult

from agentsim.adapters.common.runs import AgentRun, override
from agentsim.adapters.langchain.changes import changed_call
from agentsim.adapters.langchain.hooks import lane_of
from agentsim.adapters.langchain.messages import (
    declared,
    hosted_name,
    prompt,
    read,
    settings_of,
    write,
)
from agentsim.log.chat import Chat, pinned
from agentsim.runtime.threads import in_thread


def agenerate(
    run: AgentRun, original: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> Awaitable[ChatResult]:
    async def ask(chat: Chat) -> Any:
        asked, sent, given = changed_call(chat, model, messages, options, override())
        return await original(asked, sent, *args, **_with_listener(chat, asked, given, True))

    return _ask(run, ask, model, messages, options)


def generate(
    run: AgentRun, original: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> ChatResult:
    async def ask(chat: Chat) -> Any:
        asked, sent, given = changed_call(chat, model, messages, options, override())
        given = _with_listener(chat, asked, given, False)
        return await in_thread(partial(original, asked, sent, *args, **given))

    return run.portal.block(_ask(run, ask, model, messages, options))


def defer_streaming(run: AgentRun, original: Any, model: Any, **options: Any) -> bool:
    """Make `stream` fall back on one whole call, which can be held. It streams once released."""
    if original(model, **options):
        run.notes.setdefault("streams", []).append(id(model))
    return False


class _TokenListener(BaseCallbackHandler):
    run_inline = True

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        self._chat.stream(str(token if chunk is None else chunk.message.text))


def _with_listener(
    chat: Chat, model: Any, options: dict[str, Any], is_async: bool
) -> dict[str, Any]:
    """Return the options with a callback that shows the tokens, if the model will stream."""
    if not model._should_stream(async_api=is_async, **options):
        return {name: value for name, value in options.items() if name != "stream" or not value}
    manager = copy.copy(options["run_manager"])
    manager.handlers = [*manager.handlers, _TokenListener(pinned(chat))]
    return options | {"run_manager": manager}


async def _ask(
    run: AgentRun,
    ask: Callable[[Chat], Awaitable[ChatResult]],
    model: Any,
    messages: Any,
    options: dict[str, Any],
) -> ChatResult:
    notes, tools = run.notes, list(options.get("tools") or ())
    if tools != notes.get("tools"):
        notes["tools"], notes["specs"] = tools, tuple(filter(None, map(declared, tools)))
        for name in filter(None, map(hosted_name, tools)):
            run.offers_hosted(name)
    lane = lane_of(run)
    chat = run.chat(prompt(messages), notes["specs"], *settings_of(model, options), lane)
    if is_streamed := id(model) in notes.get("streams", ()):
        notes["streams"].remove(id(model))
    if is_streamed or run.conversation.streams:
        options["stream"] = True
    reply, result = await run.model(
        chat, partial(ask, chat), read, lane, applies="all", model_types=(BaseChatModel, str)
    )
    return write(reply, result, run.conversation.message_id(lane))
