"""Where LangGraph's runs and LangChain's chat models meet the gate.

The hooks sit inside the user's middleware and nodes, whatever shape the graph has. Each has a sync
twin, for code that LangGraph runs in a worker thread.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import PregelLoop

from agentsim.adapters.common.chats import Snapshot
from agentsim.adapters.common.hooks import intercept
from agentsim.adapters.common.link import Link, finder
from agentsim.adapters.langchain.messages import declared, entries, hosted_name, read, write
from agentsim.engine.functions import in_thread

FRAMEWORK = "langchain"
find = finder(FRAMEWORK)
# A model or a tool that a tool's body calls is a part of that body.
outside_tools = finder(FRAMEWORK, in_tools=False)


def _lane(link: Link) -> str:
    """Which of the graph's tasks this is, the same way in every run. Parallel ones differ."""
    metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
    path: Any = metadata.get("langgraph_path") or ("",)
    sent = path[1] if path[0] == "__pregel_push" and isinstance(path[1], int) else ""
    return f"{link.notes.get('lane', '')}/{metadata.get('langgraph_node', '')}{sent}"


@contextmanager
def _run_of(outer: Link, graph: Any, lane: str) -> Iterator[Link]:
    with outer.run_of(outer.talk.original(graph), outer.talk.name_of(graph)) as link:
        link.notes["lane"] = "" if link.is_root else lane
        link.answers_itself = not any(isinstance(n.bound, ToolNode) for n in graph.nodes.values())
        yield link


def _untimed(graph: Any) -> Any:
    """A node's timeout cannot be stopped for a pause, so it is lifted."""
    if not (graph.step_timeout or any(node.timeout for node in graph.nodes.values())):
        return graph
    nodes = {name: node.copy({"timeout": None}) for name, node in graph.nodes.items()}
    return graph.copy({"nodes": nodes, "step_timeout": None})


@intercept(PregelLoop, "_suppress_interrupt", find)
def _note_ending(link: Link, original: Any, loop: PregelLoop, *exception: Any) -> Any:
    """The state is read once, however the run ends. To stream it would cost a read at each step."""
    link.notes["interrupted"] = interrupted = original(loop, *exception)
    link.notes["state"] = read_channels(loop.channels, loop.stream_keys)
    return interrupted


def settle(link: Link) -> None:
    """Log what the graph's own code answered after its last model call."""
    state = link.notes.get("state")
    if isinstance(state, dict) and isinstance(messages := state.get("messages"), list):
        link.settle(Snapshot(messages, entries))


@intercept(Pregel, "astream", find)
def _astream(
    outer: Link, original: Any, graph: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    chunks: AsyncGenerator[Any] = original(_untimed(graph), *args, **options)
    if outer.awaits_run:  # The turn's own, which the conversation sees to its end.
        with _run_of(outer, graph, ""):
            return chunks
    return _inner_run(outer, graph, chunks)


async def _inner_run(outer: Link, graph: Any, chunks: AsyncGenerator[Any]) -> AsyncIterator[Any]:
    with _run_of(outer, graph, _lane(outer)) as link:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        settle(link)


@intercept(Pregel, "stream", find)
def _stream(outer: Link, original: Any, graph: Any, *args: Any, **options: Any) -> Iterator[Any]:
    chunks: list[Any] = []

    async def run(lane: str) -> None:
        with _run_of(outer, graph, lane) as link:
            await in_thread(lambda: chunks.extend(original(_untimed(graph), *args, **options)))
            settle(link)

    try:
        outer.bridge.block(run(_lane(outer)))
    except Exception:
        yield from chunks
        raise
    yield from chunks


@intercept(BaseChatModel, "_agenerate_with_cache", outside_tools)
def _agenerate(
    link: Link, original: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> Awaitable[ChatResult]:
    return _ask(link, partial(original, model, messages, *args, **options), messages, options)


@intercept(BaseChatModel, "_generate_with_cache", outside_tools)
def _generate(
    link: Link, original: Any, model: Any, messages: Any, *args: Any, **options: Any
) -> ChatResult:
    ask = partial(in_thread, partial(original, model, messages, *args, **options))
    return link.bridge.block(_ask(link, ask, messages, options))


@intercept(BaseChatModel, "_should_stream", outside_tools)
def _never_stream(*_: Any, **__: Any) -> bool:
    """`stream` and `astream` then make the one whole call that the hooks above see."""
    return False


async def _ask(
    link: Link, ask: Callable[[], Awaitable[ChatResult]], messages: Any, options: dict[str, Any]
) -> ChatResult:
    notes, tools = link.notes, list(options.get("tools") or ())
    if tools != notes.get("tools"):
        notes["tools"], notes["specs"] = tools, [spec for t in tools if (spec := declared(t))]
        for name in filter(None, map(hosted_name, tools)):
            link.offers_hosted(name)
    chat, lane = link.chat(Snapshot(messages, entries), notes["specs"]), _lane(link)
    reply, result = await link.model(chat, ask, read, lane)
    return write(reply, result, link.talk.message_id(lane))
