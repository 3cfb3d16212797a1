"""The command that accepts a conversation, for the message of a test that has failed."""

import shlex
from collections.abc import Collection

from agentsim.adapters.script.script import Script
from agentsim.log.edited_requests import as_written
from agentsim.testing.agent_source import place_of
from agentsim.testing.suite.replaying import Today

UNKNOWN_AGENT = "MODULE:NAME"


def accept_command(
    folder: str, today: Today, names: Collection[str], real_tools: Collection[str]
) -> str:
    agent, arguments = _as_arguments(today.agent)
    words = ["agentsim", "suite", "accept", folder, agent]
    words += [f"--name={name}" for name in names]
    words += [f"--real-tool={tool}" for tool in sorted(real_tools)]
    words += [f"--ignore={as_written(pattern)}" for pattern in today.ignored.patterns]
    words += [f"--allow-effect={kind}" for kind in sorted(today.allow_effects)]
    return shlex.join([*words, *arguments])


def _as_arguments(agent: object) -> tuple[str, list[str]]:
    """Return how the command names the agent, and what follows its options."""
    if (place := place_of(agent)) is not None:
        return ":".join(place), []
    if isinstance(agent, Script) and agent.path and not (agent.tools or agent.env or agent.python):
        passed_on = ["--", *agent.args] if agent.args else []
        if agent.folder == agent.path.parent:
            return str(agent.path), passed_on
    return UNKNOWN_AGENT, []
