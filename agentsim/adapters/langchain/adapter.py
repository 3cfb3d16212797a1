"""Runs a compiled LangChain agent or LangGraph graph in a simulator."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import isfunction
from typing import Any

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from agentsim.adapters.common.runs import HOSTED
from agentsim.adapters.common.survey import referred_to, variables
from agentsim.adapters.langchain.conversation import LangChainConversation
from agentsim.adapters.langchain.graphs import is_sync_only, name_of
from agentsim.adapters.langchain.messages import declared, hosted_name
from agentsim.adapters.langchain.patches import PATCHES, USES
from agentsim.errors import UsageError
from agentsim.hooks.patching import apply
from agentsim.mocks.catalog import ToolEntry
from agentsim.runtime.adapter import Conversation, ProgramLike

_KINDS = (Pregel, BaseTool, RunnableBinding, AgentMiddleware)

apply(PATCHES, USES)


class LangChainAdapter(ProgramLike):
    def __init__(
        self,
        graph: Any,
        *,
        state: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
        stream: bool = False,
    ) -> None:
        for name, value in (("state", state), ("config", config)):
            if not isinstance(value, Mapping | None):
                raise UsageError(f"{name} must be a dict, not {type(value).__name__}.")
        self.graph, self.name = graph, name_of(graph, "")
        self.stream, self.starts_itself = stream, "messages" not in graph.channels
        self.state, self.config, self.context = dict(state or {}), dict(config or {}), context
        self._members = list(_survey(graph, self.name))
        self.names = {id(member): name for member, name, _ in self._members}
        parts = [part for _, _, found in self._members for part in found]
        self.sync_only = any(map(is_sync_only, parts))
        self.asks_for_approvals = any(isinstance(p, HumanInTheLoopMiddleware) for p in parts)

    def start(self) -> Conversation:
        return LangChainConversation(self)

    def tools(self) -> Sequence[ToolEntry]:
        return [entry for member in self._members for entry in _entries(*member)]


def _survey(root: Any, root_name: str) -> Iterator[tuple[Any, str, list[Any]]]:
    """Yield each graph that the root leads to, with its name, tools, models and middleware."""
    members = [(root, root_name)]
    for graph, name in members:  # The list grows during the loop.
        nodes = {key: node.bound for key, node in graph.nodes.items()}
        found = list(referred_to([nodes], _KINDS))
        middleware = [vars(part) for _, part in found if isinstance(part, AgentMiddleware)]
        found += referred_to(middleware, (Pregel, BaseTool))
        bodies = [vars(part) for _, part in found if isinstance(part, BaseTool)]
        found += referred_to(bodies, (Pregel,))
        for variable, part in found:
            if isinstance(part, Pregel) and not any(part is known for known, _ in members):
                members.append((part, name_of(part, variable)))
        yield graph, name, [part for _, part in found] + _given_tools(nodes.get("model"))


def _given_tools(node: Any) -> list[Any]:
    """Return the hosted tools that `create_agent` was given. Only its closure has these dicts."""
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
