"""A coding agent that goes round in a circle which the guard, counting identical calls, misses."""

from typing import Any

from agentsim.agents.agent import Agent
from agentsim.demos.scenario import Scenario
from agentsim.demos.turns import LatestTurn, reply_says
from agentsim.log.chat import Chat
from agentsim.log.replies import ToolCall, call
from agentsim.mocks.ready_made import one_of, sequence
from agentsim.recording import Readable

# Each version suits one of the project's two libraries, and breaks the other.
CONFLICTS = {"1.9": ("charts", "2.0"), "2.0": ("tables", "1.9")}
MOST_ATTEMPTS = 8


def install(package: str, version: str) -> dict[str, Any]:
    """Install one version of a package, and report what that breaks."""
    broken, wanted = CONFLICTS.get(version, CONFLICTS["1.9"])
    return {"conflict": f"{broken} needs another {package}", "try": wanted}


def run_tests() -> dict[str, Any]:
    """Run the project's tests."""
    return {"passed": 12, "failed": 0}


def model(chat: Chat) -> str | ToolCall:
    turn = LatestTurn(chat)
    attempts = turn.results_of("install")
    if not attempts:
        return call("install", package="units", version="2.0")
    if not attempts[-1].get("installed"):
        if len(attempts) >= MOST_ATTEMPTS:
            return f"I gave up after {len(attempts)} installs. The build is still broken."
        # The flaw: it follows the latest advice and forgets what it has tried. With no advice,
        # it counts up through the versions.
        version = attempts[-1].get("try") or f"2.{len(attempts)}"
        return call("install", package="units", version=version)
    if (tests := turn.latest("run_tests")) is None:
        return call("run_tests")
    if tests.get("failed") == 0:
        return f"The build is fixed: all {tests.get('passed')} tests pass."
    return "The install worked, but the tests do not pass."


def build_agent() -> Agent:
    """Answers "Fix the build." by swapping between two versions of a package, eight times."""
    return Agent(
        model,
        tools=[install, run_tests],
        name="builder",
        instructions="Get the project's dependencies to install, then run its tests.",
    )


def went_right(run: Readable) -> bool:
    """The tests pass."""
    return reply_says(run, "tests pass")


SCENARIO = Scenario(
    title="A cycle the guard misses",
    summary="A coding agent swaps between two versions, again and again.",
    hint="Under Mocks, switch install to resolves, or to offline for another loop.",
    agent=build_agent,
    message="Fix the build.",
    success=went_right,
    mocks={
        "install": one_of(
            resolves=sequence(install, {"installed": True}),
            offline=ConnectionError("the package index cannot be reached"),
        ),
        "run_tests": one_of(failing={"passed": 9, "failed": 3}),
    },
)
