"""Reads a graph through the public API, for both the adapter and `as_program.py`."""

from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.checkpoint.memory import InMemorySaver

_UNNAMED = "LangGraph"


def name_of(graph: Any, variable: str) -> str:
    return str(graph.name if graph.name != _UNNAMED else variable or "agent")


def is_sync_only(part: Any) -> bool:
    """Return whether `part` is middleware that has a sync hook without its async version."""

    def has(hook: str) -> bool:
        return getattr(type(part), hook) is not getattr(AgentMiddleware, hook)

    return isinstance(part, AgentMiddleware) and any(
        has(hook) and not has(f"a{hook}") for hook in ("wrap_model_call", "wrap_tool_call")
    )


def checkpointed_in_memory(graph: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return a copy of the graph, and its config. The user's checkpointer must not see our runs."""
    configurable = {"thread_id": "agentsim", **config.get("configurable", {})}
    return graph.copy({"checkpointer": InMemorySaver()}), config | {"configurable": configurable}
