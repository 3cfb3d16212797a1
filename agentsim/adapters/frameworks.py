"""Which adapter an object needs. No framework is imported until one of its agents is passed."""

import functools
import importlib
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from agentsim.adapters.own import OwnAdapter
from agentsim.adapters.program.adapter import ProgramAdapter
from agentsim.adapters.program.framework import LOST
from agentsim.adapters.script.adapter import ScriptAdapter
from agentsim.adapters.script.script import Script
from agentsim.agents.agent import Agent
from agentsim.errors import UsageError, logger
from agentsim.extras import OLDEST, check_not_too_old, import_extra, installed
from agentsim.hooks.patching import Unexpected
from agentsim.runtime.adapter import Adapter


class Framework(NamedTuple):
    """One with an adapter. `bases` are the classes that it takes, each by package and name."""

    title: str
    extra: str
    adapter: str
    bases: tuple[tuple[str, str], ...]
    options: str
    """The options that `adapt` takes for it."""
    ways_in: tuple[str, ...] = ()
    """A module, a class in it, and the methods by which a run begins."""

    def takes(self, kind: type) -> bool:
        return any(
            base.__name__ == name and f"{base.__module__}.".startswith(f"{package}.")
            for base in kind.__mro__
            for package, name in self.bases
        )


FRAMEWORKS = (
    Framework(
        "a Pydantic AI Agent",
        "pydantic-ai",
        "pydantic_ai.adapter.PydanticAIAdapter",
        (("pydantic_ai", "AbstractAgent"),),
        "deps model model_settings toolsets usage_limits stream",
        ("pydantic_ai.agent", "Agent", "iter"),
    ),
    Framework(
        "an OpenAI Agents Agent",
        "openai-agents",
        "openai_agents.adapter.OpenAIAgentsAdapter",
        (("agents", "Agent"),),
        "context hooks max_turns run_config stream",
        ("agents.run", "AgentRunner", "run", "run_streamed"),
    ),
    Framework(
        "a Google ADK agent, workflow or App",
        "adk",
        "adk.adapter.ADKAdapter",
        (("google.adk", "BaseAgent"), ("google.adk", "Workflow"), ("google.adk", "App")),
        "state user_id run_config artifact_service memory_service",
        ("google.adk.runners", "Runner", "run_async"),
    ),
    Framework(
        "a compiled LangChain agent or LangGraph graph",
        "langchain",
        "langchain.adapter.LangChainAdapter",
        (("langgraph", "CompiledStateGraph"),),
        "state config context stream",
        ("langgraph.pregel.main", "Pregel", "stream", "astream"),
    ),
    Framework(
        "a LiveKit Agent",
        "livekit",
        "livekit.adapter.LiveKitAdapter",
        (("livekit.agents", "Agent"),),
        "llm userdata tools max_tool_steps",
    ),
)


_loading = threading.RLock()
_GIVEN = "given_to_adapt"
met: set[str] = set()
"""The extras of the frameworks whose hooks are in place, or cannot be."""


def adapt(agent: object, **options: Any) -> Adapter:
    """Prepare a function or a framework's agent for `Simulator`, with the options it needs.

    - A function: `tools`, its own functions that a model may call, and `rerun`, those of them
      (or with True, all) that only change its own state, and so run again in a fork
    - Pydantic AI: `deps`, `model`, `model_settings`, `toolsets`, `usage_limits`, `stream`
    - OpenAI Agents: `context`, `hooks`, `max_turns`, `run_config`, `stream`
    - Google ADK: `state`, `user_id`, `run_config`, `artifact_service`, `memory_service`
    - LangChain and LangGraph: `state`, `config`, `context`, `stream`
    - LiveKit: `llm`, `userdata`, `tools`, `max_tool_steps`

    `state` is the state to start from, and each run gets a copy. With `stream=True` the model's
    text shows in the panel as it comes. The other options go to the framework as they are. OpenAI
    Agents tracing is off unless there is a `run_config`.

    A mock's key is a tool's name, its function or the framework's tool object. Pydantic AI's,
    OpenAI's and LangChain's tool objects can be dict keys only once a simulator has been made for
    that framework. Until then, use `tool.name`. `mock_tools` takes the agent, its class or its
    name, which for LiveKit is its `id`.

    MCP servers: leave it to the simulator to connect. A server that it starts ends when the last
    simulator that uses it closes. A connection that you have open on the notebook's loop, as in an
    `async with` block, needs `runner="nested"`. Without that you get a `ToolsetError` that says
    so, which in LangChain is the call's output. ADK makes a connection for each loop, so it has no
    such limit.

    Pydantic AI and LangChain need their own `mcp` extra, which brings FastMCP. A stdio server that
    it keeps idle on the notebook's loop, as after `await adapter.list_tools()`, is started afresh.
    That is tested with FastMCP 4.2; with 4.0 or older, pass `runner="nested"`.
    """
    if isinstance(agent, Agent | Adapter):
        _check_options(f"this {type(agent).__name__}", options, [])
        return agent if isinstance(agent, Adapter) else OwnAdapter(agent)
    if isinstance(agent, Script):
        _check_options("a Script", options, [])
        return ScriptAdapter(agent)
    if (framework := _framework_of(agent)) is None:
        if not callable(agent) or isinstance(agent, type):
            raise UsageError(_unsupported(agent))
        _check_options("a function", options, ["tools", "rerun"])
        tools, rerun = options.get("tools", ()), options.get("rerun", False)
        adapter: Adapter = ProgramAdapter(agent, _adapter_inside, tools, rerun)
    else:
        _check_options(framework.title, options, framework.options.split())
        adapter = adapter_class(framework)(agent, **options)
    vars(adapter)[_GIVEN] = agent, options
    return adapter


def is_agent(thing: object) -> bool:
    """Return whether it is an agent of ours or a framework's, an adapter, or a function."""
    is_known = isinstance(thing, Agent | Adapter | Script) or _framework_of(thing) is not None
    return is_known or inspect.isroutine(thing)


def given_to_adapt(adapter: object) -> tuple[object, dict[str, Any]] | None:
    given: tuple[object, dict[str, Any]] | None = getattr(adapter, _GIVEN, None)
    return given


def adapter_class(framework: Framework) -> Callable[..., Adapter]:
    """Return the framework's adapter, with its hooks in place, or else its stand-in with none."""
    check_not_too_old(framework.extra)
    with _loading:
        kind = _load(framework)
        met.add(framework.extra)
    return kind


@functools.cache
def _load(framework: Framework) -> Callable[..., Adapter]:
    module, _, name = f"agentsim.adapters.{framework.adapter}".rpartition(".")
    if installed(framework.extra).keys() != OLDEST[framework.extra].keys():
        import_extra(module, framework.extra)  # It says what to install.
    try:
        # The module patches the framework after its last import, and after checking all it needs.
        found = importlib.import_module(module)
    except (Unexpected, ImportError, AttributeError, TypeError) as change:
        return _load_as_program(framework, change)
    kind: Callable[..., Adapter] = getattr(found, name)
    return kind


def _load_as_program(framework: Framework, change: Exception) -> Callable[..., Adapter]:
    versions = " with ".join(map(" ".join, installed(framework.extra).items()))
    problem = f"{versions} is not as agentsim expects ({change})."
    package = framework.adapter.partition(".")[0]
    try:
        found = importlib.import_module(f"agentsim.adapters.{package}.as_program")
    except (ImportError, AttributeError, TypeError) as error:
        raise Unexpected(
            f"{problem} Nor is its public API ({error}). Run the agent in a function of your own, "
            "and give that: adapt(function, tools=[...])."
        ) from error
    logger.warning("%s %s", problem, LOST)
    kind: Callable[..., Adapter] = found.Program
    return kind


def _framework_of(thing: object) -> Framework | None:
    return next((framework for framework in FRAMEWORKS if framework.takes(type(thing))), None)


def _adapter_inside(thing: object) -> Adapter | None:
    """Return the adapter for an agent that a program refers to, if that will be stepped."""
    if (framework := _framework_of(thing)) is None or not framework.ways_in:
        return None
    try:
        kind = adapter_class(framework)
    except Unexpected:  # The program is stepped by its requests and the tools that it lists.
        return None
    return kind(thing)


def _unsupported(thing: object) -> str:
    if isinstance(thing, type):
        return f"Cannot simulate the class {thing.__name__}. Give an instance of it."
    if isinstance(thing, str | os.PathLike):
        return f"Cannot simulate {thing!r:.80}. For a Python file, give Script(path)."
    name = type(thing).__name__
    if any(base.__name__ == "StateGraph" for base in type(thing).__mro__):
        return f"Cannot simulate a {name} that is not compiled. Give graph.compile()."
    titles = ", ".join(framework.title for framework in FRAMEWORKS)
    kinds = f"a Script, a function, an agentsim Agent, {titles}, or an Adapter"
    return f"Cannot simulate a {name}. Give {kinds}."


def _check_options(title: str, options: dict[str, Any], known: list[str]) -> None:
    for option in options:
        if option not in known:
            takes = ", ".join(known) or "none"
            raise UsageError(f"adapt() has no option {option!r} for {title}. It takes: {takes}.")
