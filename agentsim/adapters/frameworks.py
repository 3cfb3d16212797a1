"""Which adapter an object needs. No framework is imported until one of its agents is passed."""

import functools
import inspect
import re
from importlib import metadata
from typing import Any, NamedTuple

from agentsim.adapters.own import OwnAdapter
from agentsim.agents.agent import Agent
from agentsim.engine.adapter import Adapter
from agentsim.errors import UsageError, import_extra


class Framework(NamedTuple):
    """`bases` are the classes that it takes, each as its package and its name."""

    title: str
    extra: str
    adapter: str
    bases: tuple[tuple[str, str], ...]
    versions: dict[str, tuple[str, str]]
    """By distribution: the first version that is supported, and the first that is not."""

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
        {"pydantic-ai-slim": ("2.82", "3")},
    ),
    Framework(
        "an OpenAI Agents Agent",
        "openai-agents",
        "openai_agents.adapter.OpenAIAgentsAdapter",
        (("agents", "Agent"),),
        {"openai-agents": ("0.28", "0.29")},
    ),
    Framework(
        "a Google ADK agent, workflow or App",
        "adk",
        "adk.adapter.ADKAdapter",
        (("google.adk", "BaseAgent"), ("google.adk", "Workflow"), ("google.adk", "App")),
        {"google-adk": ("2.17", "3")},
    ),
    Framework(
        "a compiled LangChain agent or LangGraph graph",
        "langchain",
        "langchain.adapter.LangChainAdapter",
        (("langgraph", "CompiledStateGraph"),),
        {"langchain": ("1.7", "2"), "langgraph": ("1.3", "2")},
    ),
    Framework(
        "a LiveKit Agent",
        "livekit",
        "livekit.adapter.LiveKitAdapter",
        (("livekit.agents", "Agent"),),
        {"livekit-agents": ("1.8", "2")},
    ),
)


def adapt(agent: object, **options: Any) -> Adapter:
    """`agent` with what its framework needs to run it, ready for `Simulator`.

    - Pydantic AI: `deps`, `model`, `model_settings`, `toolsets`, `usage_limits`
    - OpenAI Agents: `context`, `hooks`, `max_turns`, `run_config`
    - Google ADK: `state`, `user_id`, `run_config`, `artifact_service`, `memory_service`
    - LangChain and LangGraph: `state`, `config`, `context`
    - LiveKit: `llm`, `userdata`, `tools`, `max_tool_steps`
    """
    if isinstance(agent, Agent | Adapter):
        _check_options(f"this {type(agent).__name__}", options, [])
        return agent if isinstance(agent, Adapter) else OwnAdapter(agent)
    framework = next((f for f in FRAMEWORKS if f.takes(type(agent))), None)
    if framework is None:
        raise UsageError(_unsupported(agent))
    _check_versions(framework)
    module, _, name = framework.adapter.rpartition(".")
    kind = getattr(import_extra(f"agentsim.adapters.{module}", framework.extra), name)
    _check_options(framework.title, options, list(inspect.signature(kind).parameters)[1:])
    adapter: Adapter = kind(agent, **options)
    return adapter


def _unsupported(thing: object) -> str:
    if isinstance(thing, type):
        return f"Cannot simulate the class {thing.__name__}. Give an instance of it."
    name = type(thing).__name__
    if any(base.__name__ == "StateGraph" for base in type(thing).__mro__):
        return f"Cannot simulate a {name} that is not compiled. Give graph.compile()."
    titles = ", ".join(framework.title for framework in FRAMEWORKS)
    return f"Cannot simulate a {name}. Give an agentsim Agent, {titles}, or an Adapter of your own."


def _check_options(title: str, options: dict[str, Any], known: list[str]) -> None:
    for option in options:
        if option not in known:
            takes = ", ".join(known) or "none"
            raise UsageError(f"adapt() has no option {option!r} for {title}. It takes: {takes}.")


def _check_versions(framework: Framework) -> None:
    for distribution, (first, beyond) in framework.versions.items():
        try:
            found = _version(distribution)
        except metadata.PackageNotFoundError:
            continue  # The import that follows says what to install.
        if not _numbers(first) <= _numbers(found) < _numbers(beyond):
            raise UsageError(
                f"{distribution} {found} is installed, and agentsim supports >={first},<{beyond}. "
                f'In your copy of the agentsim repository, run: pip install ".[{framework.extra}]"'
                ", and then restart Python."
            )


@functools.cache
def _version(distribution: str) -> str:
    """Read once: the framework is imported already, so a later install changes nothing here."""
    return metadata.version(distribution)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
