"""All that the panel shows of one cell, as JSON data. Its size does not grow with the log."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.engine.gate import Gate
from agentsim.log.events import Event, starts_turn
from agentsim.notebook.branches import Branches, position
from agentsim.notebook.cards import MOST_CARDS, card, repeat_notice
from agentsim.notebook.patches import Data
from agentsim.notebook.toggles import tool_rows
from agentsim.notebook.trees import clip
from agentsim.notebook.windows import Filter, Window, bubble, in_conversation, timeline_row
from agentsim.repeats.policy import DEFAULT_POLICY
from agentsim.simulator.cell import Cell
from agentsim.simulator.player import Player

TIMELINE_ROWS = 80
_BUBBLES = 40
_LONGEST_PROMPT = 2000
_serials = itertools.count(1)


class Opened(NamedTuple):
    """A transcript that was opened in the panel."""

    name: str
    run: int
    runs: int
    note: str


class Screen:
    def __init__(
        self, cell: Cell, prompts: Sequence[str] = (), opened: Opened | None = None
    ) -> None:
        self.cell, self.player, self.opened = cell, Player(cell), opened
        self.filter = Filter()
        self.timeline = Window(TIMELINE_ROWS, self.filter, timeline_row)
        self.conversation = Window(_BUBBLES, in_conversation, bubble)
        self.branches = Branches()
        self.policy = cell.repeats or DEFAULT_POLICY
        """The repeat policy, or while the guard is off, the one to switch on again."""
        self._prompts = list(prompts)
        self._gate: Gate | None = None
        self._run = self._scanned = self._toggled = 0
        self._repeat: Event | None = None
        self._tools: tuple[tuple[object, ...], Data] | None = None
        script = cell._core.script
        steps = (*script.tree.models, *script.tree.tools) if script else ()
        self._recorded_end = max(steps, default=0) + 1

    def describe(self) -> Data:
        cell, gate = self.cell, self.cell._core.session.gate
        self._follow(gate)
        self.policy = cell.repeats or self.policy
        open_calls = [c for _, c in sorted(gate.calls.copy().items()) if not c.sub_agents]
        caller, breakpoints = self.player.caller(), self.player.breakpoints
        repeat = next((call.repeat for call in open_calls if call.repeat), self._repeat)
        replaying = gate.replay is not None and (gate.replay.following or gate.replay.stuck)
        return {
            "run": self._run,
            "events": len(gate.events),
            "title": {"agent": clip(cell._core.adapter.name, 80), "cell": cell.name},
            "opened": self.opened and self.opened._asdict(),
            "status": self._status(gate),
            "travel": self._travel(gate),
            "branches": self.branches.describe(),
            "prompts": self._prompts_for(gate),
            "conversation": self.conversation.describe(gate.events),
            "timeline": self.timeline.describe(gate.events),
            "filter": dataclasses.asdict(self.filter),
            "cards": {str(call.step): card(gate, call, caller) for call in open_calls[:MOST_CARDS]},
            "more_cards": max(0, len(open_calls) - MOST_CARDS),
            "repeat": repeat and repeat_notice(repeat, cell.repeats, replaying),
            "tools": self._tool_rows(),
            "toggled": self._toggled,
            "speed": self.player.speed,
            "breaks": {"error": breakpoints.error, "repeat": breakpoints.repeat},
            "policy": {
                "on": cell.repeats is not None,
                "enforce": self.policy.enforce,
                "threshold": self.policy.threshold,
                "soft_warnings": self.policy.soft_warnings,
            },
        }

    def _follow(self, gate: Gate) -> None:
        """Take in the events that are new since the last screen."""
        if gate is not self._gate:
            self._gate, self._run, self._scanned, self._repeat = gate, next(_serials), 0, None
        for event in gate.events[self._scanned :]:
            self._scanned += 1
            if event.kind == "repeat_detected":
                self._repeat = event
            elif event.kind == "function_call" or starts_turn(event):
                self._repeat = None
        self.branches.update(self.cell.branches, gate.events)

    def _status(self, gate: Gate) -> Data:
        name, reason, replay = self.cell.status, self.cell.reason, gate.replay
        playing, recorded_only = self.player.playing, replay is not None and not replay.script.live
        return {
            "name": "playing" if playing else name,
            "reason": reason and clip(reason, 1000),
            "can_say": name in ("idle", "aborted", "failed") and not recorded_only,
            "can_step": bool(gate.open_calls("pending")) and name != "closed",
            "can_pause": any(not driver.halted for driver in tuple(gate.drivers)),
            "replay": recorded_only,
        }

    def _travel(self, gate: Gate) -> Data:
        at, ahead = position(gate), self.branches.ahead
        recorded = self._recorded_end if gate.replay and gate.replay.following else 0
        return {"at": at, "end": max(at, ahead.end if ahead else 0, recorded)}

    def _prompts_for(self, gate: Gate) -> list[str]:
        """After a reset or a rewind, what the user said next on the branch that was left."""
        ahead = self.branches.ahead
        again = ahead.messages[gate.turn : gate.turn + 1] if ahead else []
        offered = dict.fromkeys([*again, *self._prompts])
        return [text for text in offered if 0 < len(text) <= _LONGEST_PROMPT]

    def _tool_rows(self) -> Data:
        # Each of these is replaced when it changes, so a step need not look at any mock.
        settings, breakpoints = self.cell._core.settings, self.player.breakpoints
        mocks = (self.cell.mocks._on, settings.mocks._on)
        inputs = (*mocks, settings.catalog.entries, settings.allow_real, breakpoints)
        cached = self._tools
        if cached is None or any(a is not b for a, b in zip(inputs, cached[0], strict=True)):
            cached = self._tools = (inputs, tool_rows(self.cell, self.player.caller(), breakpoints))
            self._toggled = next(_serials)  # A mock may have changed beyond its preview.
        return cached[1]
