"""Logging what a run's code does outside the process, and refusing what its past has done."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from agentsim.effects import stack
from agentsim.effects.audit import Effect, Scratch
from agentsim.engine.playback.effects import LoggedRequest, PastEffects
from agentsim.errors import EffectRefused, RealEffectRefused
from agentsim.hooks import position
from agentsim.hooks.position import Position
from agentsim.log.asides import Aside, cannot_be_repeated, is_a_file_change
from agentsim.log.replies import ToolCall
from agentsim.log.tree import ToolNode
from agentsim.mocks.catalog import UnlistedTool
from agentsim.runtime.invocation import Invocation, gate_and_actor
from agentsim.runtime.portal import Portal
from agentsim.runtime.waiting import AsyncGate
from agentsim.secrets import hide, hide_start

_LONGEST_TARGET = 300
_DOING = {
    "http": "send the request",
    "connection": "connect to",
    "process": "start the process",
    "file": "write to",
}
_NEW_WORLD = "give a Script or a Sandbox, which has a new world for each run"
_taking = threading.Lock()


class Watch:
    """The running code, as a part of a run. Its methods may be called from any thread."""

    def __init__(self, here: Position) -> None:
        self._here, self._call = here, here.owner.call
        self._gate, self._actor = gate_and_actor(here.owner.invocation)
        outer = self._call or self._actor.parent
        self._inside: int | None = outer.step if outer else None

    @staticmethod
    def here() -> "Watch | None":
        """Return None outside a run, and in a model or a mock, which no playback runs again."""
        if (here := position.watched()) is None or stack.is_unwatched():
            return None
        call = here.owner.call
        return None if call is not None and call.body in ("model", "mock") else Watch(here)

    @property
    def scratch(self) -> Scratch:
        scratch: Scratch = self._gate.kept.setdefault(Scratch, Scratch())
        return scratch

    @property
    def records_http(self) -> bool:
        """Whether it is a script, or outside every tool, or in one that only leads to an agent."""
        return self._gate.has_own_process or self._call is None or self._call.body == "delegating"

    @property
    def is_in_the_past(self) -> bool:
        is_live_tool = self._call is not None and self._call.body == "live"
        return self._gate.is_repeating and not is_live_tool

    def reach(self, effect: Effect, why: str = "") -> None:
        """Log an effect that is about to happen, or refuse it."""
        self.log(self.check(effect, why))

    def check(self, effect: Effect, why: str = "") -> Aside:
        """Refuse an effect that must not happen, or else return it as it is to be logged."""
        gate, (kind, target), path = self._gate, effect, self._here.path
        where, target = self._where(), hide_start(target, _LONGEST_TARGET)
        is_late = self._inside is None and gate.past.is_owed(kind, where, path)
        if (self.is_in_the_past or is_late) and kind not in gate.settings.allow_effects:
            tool = self._call and self._call.tool
            self.refuse(_done_before(Effect(kind, target), where, tool, why, gate.has_own_process))
        if self._stops_at_real_effects and not self.is_in_the_past and (who := self._real_tool()):
            text = f"The tool {who} would {_DOING[kind]} {target}{where and ', at ' + where}."
            self.refuse(RealEffectRefused(f"{text} {why}".strip() if kind != "http" else text))
        return self._aside({"kind": kind, "target": target, "where": where, "path": path})

    def _real_tool(self) -> str | None:
        """Return words for the tool that is running. One that is not held looks like other code."""
        if (call := self._call) is not None:
            return None if call.body == "delegating" else f"{call.tool!r} (step {call.step})"
        unheld = {
            e.name for e in self._gate.settings.catalog.entries if isinstance(e, UnlistedTool)
        }
        asked = (each for each in self._actor.announced.copy().values() if each.tool in unheld)
        return next(
            (f"{each.tool!r} (step {each.step}), which is not held," for each in asked), None
        )

    @property
    def asides_so_far(self) -> int:
        return len(self._gate.book.asides)

    def has_reached_outside(self, since: int) -> bool:
        """Return whether a script has done what a fork must not, in the asides from `since` on."""
        return any(map(cannot_be_repeated, self._gate.book.asides[since:]))

    def log_changes(self, changes: Sequence[dict[str, Any]]) -> None:
        """Log what a script's call has done to its folder, and compare that with its past."""
        gate, call = self._gate, self._call
        for change in changes:
            self.log(self._aside({"kind": "file", "path": "", **change}))
        if call is not None and self.is_in_the_past and gate.past.program:
            before = (
                a.value
                for a in gate.playback.index.asides.get(call.step, ())
                if is_a_file_change(a)
            )
            was, now = (
                {c["target"]: hide(c.get("diff")) for c in each} for each in (before, changes)
            )
            for target in (name for name in was if was[name] != now.get(name)):
                gate.warnings["files"] = (
                    f"In this fork, {call.tool} (step {call.step}) has changed {target} otherwise "
                    "than the log says, so the folder may not be as it was."
                )

    def logged_request(self, digests: Sequence[str], target: str) -> LoggedRequest | None:
        """Return the past's own HTTP request, if this is one, and log it as this run's too."""
        gate, is_late = self._gate, not self.is_in_the_past
        with _taking:
            found = gate.past.take_request(digests, self._inside, self._here.path, is_late)
        if found is None:
            return None
        self.log(effect := replace(self._aside(found.effect.value), cookies=found.effect.cookies))
        if found.response is not None:
            self.log(replace(effect, kind="response", value=found.response.value))
        if found.is_stale:
            gate.warnings[f"stale {target}"] = (
                f"The request {target}, at {self._where()}, has another body than the logged one. "
                "It was not sent, and got the logged response."
            )
        return found

    def log(self, aside: Aside) -> None:
        def write() -> None:
            if not self._gate.closed:
                step = self._gate.book.last_step + 1 if self._inside is None else self._inside
                self._gate.book.write([replace(aside, step=step)])

        Portal(self._gate.loop).soon(write)

    def refuse(self, refusal: Exception) -> NoReturn:
        _refuse(self._gate, refusal)

    @property
    def _stops_at_real_effects(self) -> bool:
        experiment = self._gate.settings.experiment
        return bool(experiment and experiment.refuses_real_effects and not self._gate.is_sandboxed)

    def _where(self) -> str:
        return stack.users_line() or self._here.started_at

    def _aside(self, value: dict[str, Any]) -> Aside:
        return Aside("effect", value, self._actor.agent, 0, inside=self._inside is not None)


def has_a_past(invocation: Invocation) -> bool:
    """Return whether the run is a fork, a rewind or a replay."""
    return not gate_and_actor(invocation)[0].past.is_empty


def past_of(invocation: Invocation) -> PastEffects:
    return gate_and_actor(invocation)[0].past


def is_repeating(invocation: Invocation) -> bool:
    return gate_and_actor(invocation)[0].is_repeating


def has_refused(invocation: Invocation) -> bool:
    return gate_and_actor(invocation)[0].past.has_refused


def is_playing_back(invocation: Invocation) -> bool:
    gate, _ = gate_and_actor(invocation)
    return gate.playback.is_matching if gate.is_sandboxed else gate.is_repeating


def _refuse(gate: AsyncGate, refusal: Exception) -> NoReturn:
    """End the run. The code is unwound as if cancelled, which no `except Exception` stops."""
    gate.past.has_refused = True
    if not gate.closed:
        gate.refusal = gate.refusal or refusal
        Portal(gate.loop).soon(gate.fail, refusal)
    raise asyncio.CancelledError(str(refusal))


def refuse_if_it_has_run(invocation: Invocation, call: ToolCall, where: str) -> None:
    """Keep a program from running a tool of its past that is not held. Call this on the loop."""
    gate, actor = gate_and_actor(invocation)
    node = next((c.logged for c in actor.announced.values() if c.call_id == call.id), None)
    if not (isinstance(node, ToolNode) and node.output and gate.is_repeating):
        return
    if not (gate.settings.allows_all_effects or gate.playback.runs_for_real(call.name)):
        text = (
            f"The tool {call.name!r} (step {node.step}) is not held, so the program at {where} "
            "would run it again. It was stopped before it did. List it, in "
            f"adapt(function, tools=[...]), and run the program anew; or {_NEW_WORLD}; or let "
            "it run again with allow_effects=True."
        )
        _refuse(gate, EffectRefused(text))


def _done_before(
    effect: Effect, where: str, tool: str | None, why: str, is_a_script: bool
) -> EffectRefused:
    who = f"the tool {tool!r} has to run again, and" if tool else "the agent's own code"
    first_cure = (
        "Go to a step before that tool's"
        if tool
        else "Move that into a function that is listed in tools=, which a fork skips"
    )
    cures = first_cure if is_a_script else f"{first_cure}; or {_NEW_WORLD}"
    return EffectRefused(
        f"To go through this run's past, {who} would {_DOING[effect.kind]} {effect.target}"
        f"{where and ', at ' + where}.{why and ' ' + why} It was stopped before it did. "
        f"{cures}; or let it happen again with "
        f'allow_effects=["{effect.kind}"].'
    )
