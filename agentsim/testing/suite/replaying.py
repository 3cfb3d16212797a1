"""A suite's replay of one conversation, and the first place at which it leaves the recording."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentsim.adapters.program.console import listen_to_output
from agentsim.engine.call import Call, FunctionCall
from agentsim.engine.changes import Change, Changes
from agentsim.engine.playback.divergence import Divergence
from agentsim.engine.playback.index import LogIndex, has_ended
from agentsim.engine.playback.match import describe_node
from agentsim.engine.targets import PendingCall
from agentsim.errors import explain
from agentsim.log.drift import drift
from agentsim.log.edited_requests import Ignored
from agentsim.log.events import USER
from agentsim.log.failures import failed
from agentsim.log.requests import Request, requests_of
from agentsim.log.tree import ToolNode, describe_call
from agentsim.log.values import shorten
from agentsim.recording import Readable
from agentsim.repeats.policy import DEFAULT_POLICY
from agentsim.runtime.adapter import Program
from agentsim.secrets import hide
from agentsim.simulator.controls import core_of
from agentsim.simulator.core import Core
from agentsim.simulator.sandbox import Sandbox, subject_of
from agentsim.simulator.simulator import Simulator, replayed

Status = Literal["diverged", "unreadable", "result changed", "request changed", "same"]


class Difference(NamedTuple):
    status: Status
    step: int | None = None
    text: str | None = None
    is_another_agents: bool = False


@dataclass(frozen=True)
class Today:
    """The agent as it is now, and how its conversations are replayed."""

    agent: object
    ignored: Ignored
    allow_effects: frozenset[str]

    def replay(
        self, recording: Readable, real_tools: Collection[str] = (), changes: Sequence[Change] = ()
    ) -> Simulator:
        def prepare(core: Core) -> None:
            listen_to_output()
            core.settings.experiment, core.session.gate.changes = _Unattended(), Changes(changes)

        agent, allowed = self.agent, self.allow_effects
        if isinstance(agent, Sandbox):  # As a sandbox, it would run every tool on its new world.
            agent, allowed = subject_of(agent).adapter, True  # type: ignore[assignment]
        called = {event.tool for event in recording.events}
        return replayed(
            Simulator,
            recording,
            agent,
            real_tools=[tool for tool in real_tools if tool in called],
            repeats=DEFAULT_POLICY,
            allow_effects=allowed,
            prepare=prepare,
        )


class _Unattended:
    """The `Experiment` of a replay that asks no model and no person, and shows no printed text."""

    varies_mocks = refuses_real_tools = refuses_real_effects = False

    def decide(self, call: PendingCall) -> None:
        return None

    def earlier_reply(self, request: Request) -> None:
        return None

    def spend_model_call(self) -> bool:
        return False


def departure(
    sim: Simulator, recording: Readable, ignored: Ignored, error: Exception | None
) -> Difference | None:
    """Return how a replay that has stopped did something else. `error` is what stopped it."""
    if (foreign := _of_another_agent(sim, recording)) is not None:
        return Difference("diverged", 1, str(hide(foreign)), is_another_agents=True)
    for divergence in sim.divergences:
        if divergence.cause != "output":
            return Difference("diverged", divergence.step, str(divergence))
        if not _may_differ(divergence, ignored):
            return Difference("result changed", divergence.step, str(divergence))
    session = core_of(sim).session
    gate, crash = session.gate, session.turns.crash
    has_crashed_alike = crash is not None and any(
        (event.text or "").partition(":")[0] == explain(crash).partition(":")[0]
        for event in recording.events
        if event.kind == "error"
    )
    if (stop := error or (None if has_crashed_alike else crash)) is not None:
        return Difference("diverged", max(gate.book.last_step, 1), str(hide(explain(stop))))
    index = gate.playback.index
    ends_as_it_did = any(e.reply_source for e in index.events) and bool(index.requests)
    for call in gate.open_calls("pending"):
        if call.logged is None and (ends_as_it_did or index.ends_in_words(index.turns[-1])):
            text = f"The recording ends here, but the agent goes on to {_described(call)}."
            return Difference("diverged", call.step, text)
    for node in sorted(index.nodes, key=lambda node: node.step):
        is_the_users = isinstance(node, ToolNode) and node.request.agent == USER
        if has_ended(node) and not is_the_users and not gate.playback.is_settled(node):
            text = f"The agent did not come to {describe_node(node)}. {sim.reason or ''}"
            return Difference("diverged", node.step, text.strip())
    return _missing_tool(sim, index)


def _may_differ(divergence: Divergence, ignored: Ignored) -> bool:
    masked = (ignored.masked(each) for each in (divergence.expected, divergence.got))
    return bool(ignored.patterns) and drift(*masked) is None


def _described(call: Call) -> str:
    if isinstance(call, FunctionCall):
        return describe_call(call.tool, call.arguments)
    return "ask the model again"


def tools_in(run: Readable) -> set[str]:
    """Return the tools that its model was offered, or has called."""
    return _offered_in(run) | {event.tool for event in run.events if event.tool}


def _offered_in(run: Readable) -> set[str]:
    return {tool.name for request in requests_of(run.events).values() for tool in request.tools}


def _of_another_agent(sim: Simulator, recording: Readable) -> str | None:
    """Agents are renamed, so it is the tools that say whether it is the same one."""
    then, now, adapter = tools_in(recording), _offered_in(sim), core_of(sim).adapter
    was = recording.metadata.get("agent", adapter.name)
    is_renamed = was != adapter.name and not isinstance(adapter, Program)
    if then & now or not ((then and now) or is_renamed):
        return None
    old, new = (shorten(", ".join(sorted(tools)) or "none", 200) for tools in (then, now))
    whose = f"another agent, {was!r:.60}" if was != adapter.name else "another agent"
    return f"It is a conversation of {whose}. Its tools: {old}. Those of {adapter.name!r}: {new}."


def _missing_tool(sim: Simulator, index: LogIndex) -> Difference | None:
    """A log without requests shows only by a call that its tool was offered then."""
    today = requests_of(sim.events)
    for step, model in sorted(index.models.items()):
        if (step in index.requests and index.requests[step].exact) or step not in today:
            continue
        offered = {tool.name for tool in today[step].tools}
        for call in model.calls if offered and today[step].exact else ():
            if call.request.tool not in offered and call.output and not failed(call.output):
                text = f"It calls {shorten(call.request.tool)!r}, which the agent does not offer."
                return Difference("diverged", call.step, text)
    return None
