"""How a run of an experiment ended, and whether that is the agent's doing."""

from typing import Literal, NamedTuple, get_args

from agentsim.engine.call import FunctionCall, ModelCall
from agentsim.engine.gate import Gate
from agentsim.engine.outages import causes_of, is_network_outage, is_outage
from agentsim.engine.resolve import Hold, RerunRefused, resolve
from agentsim.errors import (
    DivergenceError,
    RealEffectRefused,
    StateError,
    UsageError,
    describe,
    explain,
)
from agentsim.log.events import USER
from agentsim.log.tree import describe_call
from agentsim.mocks.catalog import CannotHoldBack
from agentsim.mocks.scopes import Caller
from agentsim.simulator.controls import Controls, core_of

Counted = Literal["finished", "aborted", "capped", "unfinished", "crashed"]
NotCounted = Literal["outage", "lost", "user_failed", "unanswered", "over_budget", "stopped"]
RunOutcome = Counted | NotCounted

NOT_COUNTED: tuple[str, ...] = get_args(NotCounted)
CUT_SHORT = ("over_budget", "stopped")
"""With these outcomes, the experiment itself ended the run."""

NEEDS_REAL = (CannotHoldBack, RealEffectRefused, RerunRefused)
_SIMULATOR_ERRORS = (UsageError, StateError, DivergenceError)


class Ending(NamedTuple):
    outcome: RunOutcome
    reason: str | None = None
    needs_real: bool = False
    """Whether the run is `unanswered` only because real tools were not allowed."""


OVER_BUDGET = Ending("over_budget", "The budget ran out before it ended.")
STOPPED = Ending("stopped", "The experiment was stopped before it ended.")


def ending_of_error(error: Exception) -> Ending:
    """Classify an error that kept the simulator from starting or driving a run."""
    if isinstance(error, NEEDS_REAL):
        return Ending("unanswered", str(error), needs_real=True)
    return Ending("lost", describe(error))


def ending_of(sim: Controls, since: int, was_aborted: bool) -> Ending:
    """Classify a run that has stopped. Its events before row `since` are a parent's."""
    session = core_of(sim).session
    if (ending := _uncounted_ending(sim)) is not None:
        return ending
    if sim.status == "failed":
        return Ending("crashed", sim.reason)
    if sim.status not in ("idle", "aborted"):
        return Ending("unfinished", sim.reason)
    if was_aborted:
        return Ending("aborted")
    for event in sim.events[since:]:
        if event.kind == "error" and not event.depth and event.data == {"ending": "capped"}:
            return Ending("capped", event.text)
        if event.kind == "error" and event.data == {"ending": "unanswered"}:
            return Ending("unanswered", event.text)
    user = None if session.turns.has_said_goodbye else session.gate.settings.user
    if user is not None and session.gate.book.turn >= user.max_turns:
        return Ending("capped", f"The user had not ended it after max_turns={user.max_turns}.")
    return Ending("finished")


def ending_of_timeout(sim: Controls, seconds: float | None) -> Ending:
    """Classify a run that is out of time. Call this while its calls are still open."""
    session, reason = core_of(sim).session, f"Cut off after timeout={seconds} seconds"
    if (ending := _uncounted_ending(sim)) is not None:
        return ending
    if session.turns.asks_the_user:
        return Ending("user_failed", f"{reason}, while it waited for the simulated user.")
    if any(isinstance(c, ModelCall) and c.retries for c in session.gate.calls.values()):
        return Ending("outage", f"{reason}, while a request that had failed was tried again.")
    return Ending("unfinished", f"{reason}.")


def _uncounted_ending(sim: Controls) -> Ending | None:
    gate, crash = core_of(sim).session.gate, core_of(sim).session.turns.crash
    raised_in_calls = list(gate.book.objects.errors.values())
    # A refusal inside a sub-agent reaches the outer agent as its tool's error.
    for error in (cause for each in (crash, *raised_in_calls) for cause in causes_of(each)):
        if isinstance(error, NEEDS_REAL):
            return ending_of_error(error)
    for call in gate.open_calls("pending"):
        if not isinstance(call, ModelCall) or call.failure is None:
            continue
        if call.agent == USER:
            return Ending("user_failed", explain(call.failure))
        if is_outage(call.failure):
            return Ending("outage", sim.reason)
    if gate.failures.outages:
        _, outage = next(iter(gate.failures.outages.values()))
        return Ending("outage", explain(outage))
    if isinstance(crash, _SIMULATOR_ERRORS):
        return ending_of_error(crash)
    is_a_tools_error = any(cause in raised_in_calls for cause in causes_of(crash))
    if is_network_outage(crash) and not is_a_tools_error:
        return Ending("outage", sim.reason)
    if (why := core_of(sim).session.not_played) is not None:
        return Ending("unanswered", why)
    return None if sim.status == "failed" else _unanswered_ending(gate)


def _unanswered_ending(gate: Gate) -> Ending | None:
    for call in gate.open_calls("pending"):
        if not isinstance(hold := resolve(gate, call, Caller()), Hold):
            continue
        if isinstance(call, FunctionCall) and hold.needs == "logs":
            asked = describe_call(call.tool, call.arguments)
            return Ending("unanswered", f"The logs do not have {asked} (step {call.step}).")
        needs_real = hold.needs == "allow_real"
        if isinstance(call, FunctionCall) and hold.needs != "approval":
            reason = f"The tool {call.tool!r} (step {call.step}) has no mock."
            return Ending("unanswered", reason, needs_real)
        return Ending(
            "unanswered", f"{hold.why}." if needs_real else hold.explain(call), needs_real
        )
    return None
