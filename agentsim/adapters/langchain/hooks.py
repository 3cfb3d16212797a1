"""Where LangGraph's runs meet the gate.

The hooks sit inside the user's middleware and nodes, whatever shape the graph has. Each has a sync
twin, for code that LangGraph runs in a worker thread.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools import BaseTool
from langgraph.constants import START
from langgraph.errors import EmptyChannelError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import PregelLoop

from agentsim.adapters.common.runs import AgentRun, finder, welcomer
from agentsim.adapters.common.survey import may_catch
from agentsim.adapters.langchain.graphs import name_of
from agentsim.adapters.langchain.messages import (
    briefly,
    entries,
)
from agentsim.engine.functions import in_thread
from agentsim.log.values import capture

FRAMEWORK = "langchain"
find = finder(FRAMEWORK)
# A model or a tool that a tool's body calls is a part of that body.
outside_tools = finder(FRAMEWORK, in_tools=False)
_ON_THE_TIMELINE = ("model", "tools")  # `create_agent`'s nodes, whose messages are rows already


class Guest:
    """What the hooks need of a conversation, for graphs that other code runs."""

    streams = False

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    def original(self, graph: Any) -> Any:
        return graph

    def name_of(self, graph: Any) -> str:
        return name_of(graph, "")

    def message_id(self, place: str) -> str:
        """The same in a fork, since a replayed Command names messages by their ids."""
        count = self._ids[place] = self._ids.get(place, 0) + 1
        return f"agentsim{place}#{count}"


welcome = welcomer(FRAMEWORK, Guest)


def lane_of(run: AgentRun) -> str:
    """Which of the graph's tasks this is, the same way in every run. Parallel ones differ."""
    metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
    path: Any = metadata.get("langgraph_path") or ("",)
    sent = path[1] if path[0] == "__pregel_push" and isinstance(path[1], int) else ""
    return f"{run.notes.get('lane', '')}/{metadata.get('langgraph_node', '')}{sent}"


@contextmanager
def _run_of(outer: AgentRun, graph: Any, lane: str) -> Iterator[AgentRun]:
    with outer.run_of(outer.talk.original(graph), outer.talk.name_of(graph)) as run:
        run.notes["lane"] = "" if run.is_root or outer.is_host else lane
        run.answers_itself = not any(isinstance(n.bound, ToolNode) for n in graph.nodes.values())
        run.handlers.append(partial(_has_handler, graph))
        yield run


def _has_handler(graph: Any) -> bool:
    nodes = graph.nodes.values()
    if graph.retry_policy or any(node.retry_policy or node.error_handler_node for node in nodes):
        return True
    return may_catch([node.bound for node in nodes], _is_handler, (BaseChatModel, BaseTool, Pregel))


def _is_handler(part: Any) -> bool:
    kind, hooks = type(part), ("wrap_model_call", "awrap_model_call")
    if AgentMiddleware in kind.__mro__:
        return any(getattr(kind, hook) is not getattr(AgentMiddleware, hook) for hook in hooks)
    return RunnableWithFallbacks in kind.__mro__ or RunnableRetry in kind.__mro__


def _untimed(graph: Any) -> Any:
    """A node's timeout cannot be stopped for a pause, so it is lifted."""
    if not (graph.step_timeout or any(node.timeout for node in graph.nodes.values())):
        return graph
    nodes = {name: node.copy({"timeout": None}) for name, node in graph.nodes.items()}
    return graph.copy({"nodes": nodes, "step_timeout": None})


def note_ending(run: AgentRun, original: Any, loop: PregelLoop, *exception: Any) -> Any:
    """The state is read once, however the run ends. To stream it would cost a read at each step."""
    run.notes["interrupted"] = interrupted = original(loop, *exception)
    run.notes["state"] = state_of(loop)
    return interrupted


def state_of(loop: PregelLoop) -> dict[str, Any]:
    try:
        state = read_channels(loop.channels, loop.stream_keys)
    except EmptyChannelError:
        state = None
    return state if isinstance(state, dict) else {}


def note_writes(
    run: AgentRun, original: Any, loop: PregelLoop, task_id: str, writes: Any, **options: Any
) -> None:
    run.notes["loop"], task = loop, getattr(loop, "tasks", {}).get(task_id)
    if task is not None and task.name != START and run.gate.parent is None:
        hidden, keys = "messages" if task.name in _ON_THE_TIMELINE else None, loop.stream_keys
        if isinstance(keys, str):  # The state has no schema, and is one value.
            update = dict(writes).get(keys)
        else:
            update = {key: value for key, value in writes if key != hidden and key in keys}
        if update:
            note = partial(run.gate.note_update, task.name, capture(briefly(update)))
            run.bridge.soon(note) if run.bridge.is_away else note()
    original(loop, task_id, writes, **options)


def settle(run: AgentRun) -> None:
    """Log what the graph's own code answered after its last model call."""
    state = run.notes.get("state")
    if isinstance(state, dict) and isinstance(messages := state.get("messages"), list):
        run.settle(partial(entries, messages))


def astream(
    outer: AgentRun, original: Any, graph: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    chunks: AsyncGenerator[Any] = original(_untimed(graph), *args, **options)
    if outer.awaits_run:  # The turn's own, which the conversation sees to its end.
        with _run_of(outer, graph, ""):
            return chunks
    return _inner_run(outer, graph, chunks)


async def _inner_run(
    outer: AgentRun, graph: Any, chunks: AsyncGenerator[Any]
) -> AsyncIterator[Any]:
    with _run_of(outer, graph, lane_of(outer)) as run:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
        settle(run)


def stream(outer: AgentRun, original: Any, graph: Any, *args: Any, **options: Any) -> Iterator[Any]:
    chunks: list[Any] = []

    async def collect(lane: str) -> None:
        with _run_of(outer, graph, lane) as run:
            await in_thread(lambda: chunks.extend(original(_untimed(graph), *args, **options)))
            settle(run)

    try:
        outer.bridge.block(collect(lane_of(outer)))
    except Exception:
        yield from chunks
        raise
    yield from chunks
