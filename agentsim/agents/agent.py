"""The description of an agent."""

from collections.abc import Callable, Iterable
from typing import Any

from agentsim.agents.tools import Tool, as_tool
from agentsim.agents.toolsets import Toolset
from agentsim.errors import UsageError
from agentsim.log.chat import Chat
from agentsim.log.events import SYSTEM, USER

Model = Callable[[Chat], Any]


class Agent:
    """A model with tools. It holds no state of a run, so many simulators may share one.

    `tools` and `handoffs` are lists: append to one to make agents refer to each other.
    """

    def __init__(
        self,
        model: Model,
        *,
        tools: Iterable[Callable[..., Any] | Toolset] = (),
        name: str = "agent",
        instructions: str = "",
        handoffs: "Iterable[Agent]" = (),
    ) -> None:
        if not callable(model):
            raise UsageError(
                "A model is a callable from chat to a reply, such as ScriptedModel([...]) or "
                f"OpenAIModel(name), not {model!r:.80}."
            )
        if not isinstance(name, str) or name in ("", USER, SYSTEM):
            raise UsageError(f"An agent cannot be named {name!r}.")
        if not isinstance(instructions, str):
            raise UsageError(f"instructions must be text, not {type(instructions).__name__}.")
        for argument, items in (("tools", tools), ("handoffs", handoffs)):
            if not isinstance(items, Iterable) or isinstance(items, str):
                raise UsageError(f"{argument} must be a list: {argument}=[...].")
        self.model, self.name, self.instructions = model, name, instructions
        self.tools: list[Any] = [checked(item) for item in tools]
        self.handoffs = list(handoffs)
        check_unique(self, own_tools(self))

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float | None = None,
    ) -> Tool:
        """A tool named after this agent, which gives it a `request` and returns its reply."""
        return AgentTool(self, name or self.name, description, timeout)

    def __repr__(self) -> str:
        return f"<Agent {self.name!r}>"


def _ask(request: str) -> str:
    """Ask another agent.

    Args:
        request: What the agent should do, with all that it needs to know.
    """
    raise UsageError("An agent's tool runs only inside a Simulator.")


def _transfer(**_: Any) -> str:
    raise UsageError("A handoff runs only inside a Simulator.")


class AgentTool(Tool):
    def __init__(
        self, agent: Agent, name: str, description: str | None, timeout: float | None
    ) -> None:
        about = description or f"Ask the agent {agent.name}. {_gist(agent)}".strip()
        super().__init__(_ask, name=name, description=about, timeout=timeout)
        self.agent = agent


class Handoff(Tool):
    def __init__(self, agent: Agent) -> None:
        if not isinstance(agent, Agent):
            raise UsageError(f"handoffs must be Agents, not {agent!r:.80}.")
        super().__init__(
            _transfer,
            name=f"transfer_to_{'_'.join(agent.name.split())}",
            description=f"Hand the conversation over to {agent.name}. {_gist(agent)}".strip(),
            parameters={"type": "object", "properties": {}},
        )
        self.agent = agent


def _gist(agent: Agent) -> str:
    return agent.instructions.strip().partition("\n")[0]


def checked(item: Any) -> Tool | Toolset:
    if isinstance(item, Agent):
        raise UsageError(f"To use the agent {item.name!r} as a tool, give its .as_tool().")
    if isinstance(item, type) and issubclass(item, Toolset):
        raise UsageError(f"Give a toolset, not its class: {item.__name__}().")
    return item if isinstance(item, Toolset) else as_tool(item)


def own_tools(agent: Agent) -> list[tuple[Tool, str]]:
    """Return the tools that need no toolset to be opened, each with where it comes from."""
    tools: list[tuple[Tool, str]] = []
    for index, item in enumerate(map(checked, agent.tools)):
        if isinstance(item, AgentTool):
            tools.append((item, f"the agent {item.agent.name!r} (tools[{index}])"))
        elif isinstance(item, Tool):
            function = getattr(item.function, "__qualname__", item.name)
            tools.append((item, f"the function {function} (tools[{index}])"))
    return tools + [(h, f"the handoff to {h.agent.name!r}") for h in map(Handoff, agent.handoffs)]


def check_unique(agent: Agent, tools: Iterable[tuple[Tool, str]]) -> None:
    sources: dict[str, str] = {}
    for item, source in tools:
        if item.name in sources:
            raise UsageError(
                f"The agent {agent.name!r} has two tools named {item.name!r}: one from "
                f"{sources[item.name]} and one from {source}. Give one another name=."
            )
        sources[item.name] = source
