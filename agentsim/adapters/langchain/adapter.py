"""A compiled LangChain agent or LangGraph graph in a simulator."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from inspect import isfunction
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel
from langgraph.types import Command

import agentsim.adapters.langchain.tools  # noqa: F401 (for its hooks)
from agentsim.adapters.common.fastmcp import connections_held_by
from agentsim.adapters.common.link import HOSTED, Link
from agentsim.adapters.common.survey import referred_to, variables
from agentsim.adapters.langchain.hooks import FRAMEWORK, settle
from agentsim.adapters.langchain.messages import declared, hosted_name
from agentsim.engine.adapter import Adapter, Conversation
from agentsim.engine.functions import in_thread
from agentsim.engine.invocation import Invocation
from agentsim.errors import UsageError
from agentsim.log.values import parse_or_text
from agentsim.mocks.catalog import ToolEntry

_UNNAMED = "LangGraph"
_KINDS = (Pregel, BaseTool, RunnableBinding, AgentMiddleware)


class LangChainAdapter(Adapter):
    def __init__(
        self,
        graph: Any,
        *,
        state: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> None:
        if "messages" not in graph.channels:
            raise UsageError("A graph needs a 'messages' key in its state, for what the user says.")
        for name, value in (("state", state), ("config", config)):
            if not isinstance(value, Mapping | None):
                raise UsageError(f"{name} must be a dict, not {type(value).__name__}.")
        self.graph, self.name = graph, _name(graph, "")
        self.state, self.config, self.context = dict(state or {}), dict(config or {}), context
        self._members = list(_survey(graph, self.name))
        self.names = {id(member): name for member, name, _ in self._members}
        self.sync_only = any(_is_sync_only(p) for _, _, parts in self._members for p in parts)

    def start(self) -> Conversation:
        return _Talk(self)

    def tools(self) -> Sequence[ToolEntry]:
        return [entry for member in self._members for entry in _entries(*member)]


def _name(graph: Any, variable: str) -> str:
    return str(graph.name if graph.name != _UNNAMED else variable or "agent")


def _survey(root: Any, root_name: str) -> Iterator[tuple[Any, str, list[Any]]]:
    """Each graph that the root leads to, with its name, and its tools, models and middleware."""
    members = [(root, root_name)]
    for graph, name in members:  # which grows as more are met
        nodes = {key: node.bound for key, node in graph.nodes.items()}
        found = list(referred_to([nodes], _KINDS))
        middleware = [vars(part) for _, part in found if isinstance(part, AgentMiddleware)]
        found += referred_to(middleware, (Pregel, BaseTool))
        bodies = [vars(part) for _, part in found if isinstance(part, BaseTool)]
        found += referred_to(bodies, (Pregel,))
        for variable, part in found:
            if isinstance(part, Pregel) and not any(part is known for known, _ in members):
                members.append((part, _name(part, variable)))
        yield graph, name, [part for _, part in found] + _given_tools(nodes.get("model"))


def _given_tools(node: Any) -> list[Any]:
    """The provider's tools that `create_agent` was given, which are plain dicts."""
    function = getattr(node, "func", None)
    given: Any = dict(variables(function)).get("default_tools", ()) if isfunction(function) else ()
    return [tool for tool in given if isinstance(tool, dict)]


def _entries(graph: Any, name: str, parts: list[Any]) -> Iterator[ToolEntry]:
    tools = [part for part in parts if isinstance(part, BaseTool)]
    yield from (ToolEntry(name, tool.name, tool.description, graph) for tool in tools)
    offered = [part for part in parts if isinstance(part, dict)]
    for model in parts:
        if isinstance(model, RunnableBinding) and "ls_structured_output_format" not in model.kwargs:
            offered += [tool for tool in model.kwargs.get("tools") or () if isinstance(tool, dict)]
    for tool in offered:
        if label := hosted_name(tool):
            yield ToolEntry(name, label, "", graph, HOSTED)
        elif (spec := declared(tool)) is not None and not tools:
            why = "the graph's own code answers it, with no LangChain tool that could be held"
            yield ToolEntry(name, spec.name, spec.description, graph, why)


def _is_sync_only(part: Any) -> bool:
    def has(hook: str) -> bool:
        return getattr(type(part), hook) is not getattr(AgentMiddleware, hook)

    return isinstance(part, AgentMiddleware) and any(
        has(hook) and not has(f"a{hook}") for hook in ("wrap_model_call", "wrap_tool_call")
    )


class _Talk(Conversation):
    def __init__(self, adapter: LangChainAdapter) -> None:
        self._adapter, self._graph = adapter, adapter.graph
        self._state = copy.deepcopy(adapter.state)
        self._config = adapter.config
        self._interrupted = False
        self._ids: dict[str, int] = {}
        if self._graph.checkpointer:  # The user's own must not see a simulated thread.
            self._graph = self._graph.copy({"checkpointer": InMemorySaver()})
            configurable = {"thread_id": "agentsim", **adapter.config.get("configurable", {})}
            self._config = adapter.config | {"configurable": configurable}

    def original(self, graph: Any) -> Any:
        return self._adapter.graph if graph is self._graph else graph

    def name_of(self, graph: Any) -> str:
        return self._adapter.names.get(id(self.original(graph))) or _name(graph, "subgraph")

    def message_id(self, place: str) -> str:
        """The same in a fork, since a replayed Command names messages by their ids."""
        count = self._ids[place] = self._ids.get(place, 0) + 1
        return f"agentsim{place}#{count}"

    async def turn(self, text: str, gate: Invocation) -> None:
        with Link(FRAMEWORK, gate, self).bound() as link, connections_held_by(gate.resources):
            try:
                await self._run(self._input(text))
            except GraphRecursionError as error:
                link.capped(error, 'adapt(graph, config={"recursion_limit": ...})')
                return
            finally:
                self._state |= link.notes.get("state", {})
            settle(link)
        if self._graph.checkpointer:
            self._interrupted = bool((await self._graph.aget_state(self._config)).next)
        if self._interrupted:
            gate.error("The graph is at an interrupt. Your next message is its resume value.")
        elif link.notes.get("interrupted"):
            gate.error("The graph is at an interrupt, and has no checkpointer to resume from.")

    def _input(self, text: str) -> Any:
        if self._interrupted:
            self._interrupted = False
            return Command(resume=parse_or_text(text))
        state = self._state
        if self._graph.checkpointer and self._ids:
            state = {}
        history = list(state.get("messages", ()))
        if history and getattr(history[-1], "tool_calls", None):
            history.pop()  # A cap came between a reply and its calls, and no model takes that.
        return state | {"messages": [*history, HumanMessage(text, id=self.message_id("/user"))]}

    async def _run(self, given: Any) -> None:
        options = {"context": self._adapter.context, "stream_mode": []}
        if self._adapter.sync_only:
            await in_thread(lambda: list(self._graph.stream(given, self._config, **options)))
        else:
            async for _ in self._graph.astream(given, self._config, **options):
                pass
