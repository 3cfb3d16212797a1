"""Hooks that put LangGraph's runs behind the gate.

They sit inside the user's middleware and nodes, whatever shape the graph has. Each has a sync
version, for code that LangGraph runs in a worker thread.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import START
from langgraph.prebuilt import ToolNode

from agentsim.adapters.common.runs import AgentRun, run_finder, starter_finder
from agentsim.adapters.langchain.graphs import name_of
from agentsim.adapters.langchain.messages import entries, summarize
from agentsim.log.values import capture
from agentsim.runtime.threads import in_thread

FRAMEWORK = "langchain"
find_run = run_finder(FRAMEWORK)
# A model or a tool that a tool's body calls is a part of that body.
find_outside_tools = run_finder(FRAMEWORK, in_tools=False)
# The timeline already shows the messages of these nodes, which `create_agent` makes.
_ON_THE_TIMELINE = ("model", "tools")


class GraphNaming:
    """Names graphs and messages. It stands in for a conversation when other code runs a graph."""

    streams = False

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    def original(self, graph: Any) -> Any:
        """Return the user's graph, of which `graph` may be a copy."""
        return graph

    def name_of(self, graph: Any) -> str:
        return name_of(graph, "")

    def message_id(self, place: str) -> str:
        """Return an id that is the same in a fork, as a replayed Command names messages by id."""
        count = self._ids[place] = self._ids.get(place, 0) + 1
        return f"agentsim{place}#{count}"


find_parent_run = starter_finder(FRAMEWORK, GraphNaming)


def lane_of(run: AgentRun) -> str:
    """Return the current task's name, which is the same in every run. Parallel tasks differ."""
    metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
    path: Any = metadata.get("langgraph_path") or ("",)
    sent = path[1] if path[0] == "__pregel_push" and isinstance(path[1], int) else ""
    return f"{run.notes.get('lane', '')}/{metadata.get('langgraph_node', '')}{sent}"


@contextmanager
def _run_of(outer: AgentRun, graph: Any, lane: str) -> Iterator[AgentRun]:
    with outer.run_of(outer.conversation.original(graph), outer.conversation.name_of(graph)) as run:
        run.notes["lane"] = "" if run.is_root or outer.is_host else lane
        run.answers_itself = not any(isinstance(n.bound, ToolNode) for n in graph.nodes.values())
        yield run


def _without_timeouts(graph: Any) -> Any:
    """Return the graph without its timeouts, because a pause cannot stop their clocks."""
    if not (graph.step_timeout or any(node.timeout for node in graph.nodes.values())):
        return graph
    nodes = {name: node.copy({"timeout": None}) for name, node in graph.nodes.items()}
    return graph.copy({"nodes": nodes, "step_timeout": None})


def state_of(run: AgentRun) -> dict[str, Any]:
    """Return the graph's state, from the loop that `note_writes` last saw."""
    if (loop := run.notes.get("loop")) is None:
        return {}
    keys = loop.stream_keys
    values = {
        key: channel.get() for key, channel in loop.channels.items() if channel.is_available()
    }
    if isinstance(keys, str):  # The state has no schema, and is one value.
        return state if isinstance(state := values.get(keys), dict) else {}
    return {key: values[key] for key in keys if key in values}


def note_writes(
    run: AgentRun, original: Any, loop: Any, task_id: str, writes: Any, **options: Any
) -> None:
    """Log a node's update, and keep the loop for `state_of`."""
    run.notes["loop"], task = loop, getattr(loop, "tasks", {}).get(task_id)
    if task is not None and task.name != START:
        hidden, keys = "messages" if task.name in _ON_THE_TIMELINE else None, loop.stream_keys
        if isinstance(keys, str):  # The state has no schema, and is one value.
            update = dict(writes).get(keys)
        else:
            update = {key: value for key, value in writes if key != hidden and key in keys}
        if update:
            run.portal.soon(run.gate.update, task.name, capture(summarize(update)))
    original(loop, task_id, writes, **options)


def settle(run: AgentRun) -> None:
    """Log what the graph's own code answered after its last model call."""
    if isinstance(messages := state_of(run).get("messages"), list):
        run.settle(partial(entries, messages))


def astream(
    outer: AgentRun, original: Any, graph: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    chunks: AsyncGenerator[Any] = original(_without_timeouts(graph), *args, **options)
    if outer.awaits_run:  # This is the turn's own run, which the conversation finishes.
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
    """Run a graph for sync code. It yields the chunks only once the run has ended."""
    chunks: list[Any] = []

    async def collect(lane: str) -> None:
        with _run_of(outer, graph, lane) as run:
            await in_thread(
                lambda: chunks.extend(original(_without_timeouts(graph), *args, **options))
            )
            settle(run)

    try:
        outer.portal.block(collect(lane_of(outer)))
    except Exception:
        yield from chunks
        raise
    yield from chunks
