"""All that the panel shows of one cell, as JSON data. Its size does not grow with the log."""

import dataclasses
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.engine.gate import Gate
from agentsim.engine.logbook import Logbook
from agentsim.log.events import Event, origin, starts_turn
from agentsim.notebook.screen.branches import Branches, end_of, position
from agentsim.notebook.screen.cards import MOST_CARDS, card, cards_ahead, repeat_notice
from agentsim.notebook.screen.experiments import describe_change
from agentsim.notebook.screen.inspector import Inspector, loops_in
from agentsim.notebook.screen.paging import Filter, Pager, bubble_at, in_conversation, line_at
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.toggles import tool_rows
from agentsim.notebook.screen.trees import clip
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.secrets import hide
from agentsim.simulator.cell import Cell, mocks_of
from agentsim.simulator.controls import core_of
from agentsim.simulator.heading import Goal
from agentsim.simulator.player import Player
from agentsim.simulator.redefined import redefined_notice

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


class RunView:
    def __init__(
        self, cell: Cell, prompts: Sequence[str] = (), opened: Opened | None = None
    ) -> None:
        self.cell, self.player, self.opened = cell, Player(cell), opened
        self.filter = Filter()
        self.timeline = Pager(TIMELINE_ROWS, self.filter, line_at)
        self.conversation = Pager(_BUBBLES, in_conversation, bubble_at)
        self.branches = Branches()
        self.policy = cell.repeats or DEFAULT_POLICY
        """The repeat policy, or while the guard is off, the one to switch on again."""
        self._prompts = list(prompts)
        self._ahead: tuple[Goal, Logbook] | None = None
        self._followed_run: object = None
        self._followed_book: Logbook | None = None
        self._detections: list[Event] = []
        self._loops: Data | None = None
        self._run = self._scanned = self._toggled = 0
        self._repeat: tuple[Event, bool] | None = None
        """The latest call's detection, and whether that call was blocked."""
        self._tools: tuple[tuple[object, ...], object, Data] | None = None
        replay = core_of(cell).replay
        steps = (*replay.script.tree.models, *replay.script.tree.tools) if replay else ()
        self._recorded_end = max(steps, default=0) + 1

    @property
    def book(self) -> Logbook:
        """The log that is shown: while the agent catches up, as it will then be."""
        core = core_of(self.cell)
        if (goal := core.heading.goal) is None or core.heading.reached is goal:
            self._ahead = None
            return core.session.gate.book
        if self._ahead is None or self._ahead[0] is not goal:
            book, past = Logbook(), goal.past
            book.events = list(filter(past.shows, goal.source.events))
            book.requests = {s: r for s, r in past.script.requests.items() if s in past.asked}
            self._ahead = goal, book
        return self._ahead[1]

    @property
    def inspector(self) -> Inspector:
        book, gate = self.book, core_of(self.cell).session.gate
        blocked = {call.step for call in gate.open_calls("pending") if call.verdict}
        errors = gate.book.unlogged.errors
        return Inspector(book.events, book.requests, self._guarding(gate), blocked, errors)

    def describe(self) -> Data:
        cell, core, book = self.cell, core_of(self.cell), self.book
        gate, goal = core.session.gate, self._ahead and self._ahead[0]
        self._follow(book, goal or core.heading.reached or gate)
        self.branches.update(cell.branches, gate.book.events)
        self.policy, breakpoints = cell.repeats or self.policy, self.player.breakpoints
        return {
            "run": self._run,
            "events": len(book.events),
            "asides": book.asides_written,
            "title": {"agent": clip(core.adapter.name, 80), "cell": cell.name},
            "opened": self.opened and self.opened._asdict(),
            **(self._on_the_way(gate, goal, book) if goal else self._present(gate)),
            "changes": [
                describe_change(c) for c in (goal.past.changes if goal else gate.changes.all)
            ],
            "redefined": redefined_notice(names) if (names := core.redefined.names) else None,
            "branches": self.branches.describe(),
            "prompts": self._prompts_for(gate),
            "conversation": self.conversation.describe(book),
            "timeline": self.timeline.describe(book),
            "filter": dataclasses.asdict(self.filter),
            "loops": self._loops,
            "tools": self._tool_rows(gate),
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

    def _present(self, gate: Gate) -> Data:
        open_calls = [c for _, c in sorted(gate.calls.copy().items()) if not c.sub_agents]
        repeated = next(((c.repeat, bool(c.verdict)) for c in open_calls if c.repeat), self._repeat)
        at, caller = position(gate), self.player.caller()
        return {
            "status": self._status(gate),
            "travel": {"at": at, "end": self._end(gate, at)},
            "cards": {str(call.step): card(gate, call, caller) for call in open_calls[:MOST_CARDS]},
            "more_cards": max(0, len(open_calls) - MOST_CARDS),
            "repeat": repeated and repeat_notice(repeated[0], self._guarding(gate), repeated[1]),
        }

    def _on_the_way(self, gate: Gate, goal: Goal, book: Logbook) -> Data:
        cards, at = cards_ahead(goal.past, book.events)
        status = {"name": "paused" if cards else "idle", "can_step": bool(cards)}
        end = self._end(gate, max(position(gate), end_of(goal.source.events)))
        return {
            "status": status | {"catching_up": True},
            "travel": {"at": at, "end": end},
            "cards": cards,
            "more_cards": 0,
        }

    def _guarding(self, gate: Gate) -> RepeatPolicy | None:
        """The policy as it holds here: along a recording, the guard only reports."""
        policy, replay = self.cell.repeats, gate.replay
        is_replaying = replay is not None and (replay.following or replay.stuck)
        return dataclasses.replace(policy, enforce=False) if policy and is_replaying else policy

    def _follow(self, book: Logbook, run: object) -> None:
        """Take in the events that are new since the last screen."""
        if run is not self._followed_run:  # An agent that has caught up is in the same run.
            self._followed_run, self._run = run, next(_serials)
        if book is not self._followed_book:
            self._followed_book, self._scanned, self._repeat = book, 0, None
            self._detections, self._loops = [], None
        known = len(self._detections)
        for event in book.events[self._scanned :]:
            self._scanned += 1
            if event.kind == "repeat_detected":
                self._repeat = event, False
                self._detections.append(event)
            elif event.kind == "function_call" or starts_turn(event):
                self._repeat = None
            elif self._repeat and event.step == self._repeat[0].step and origin(event) == "guard":
                self._repeat = self._repeat[0], True
        if len(self._detections) > known:
            self._loops = loops_in(self._detections)

    def _status(self, gate: Gate) -> Data:
        name, reason, replay = self.cell.status, self.cell.reason, gate.replay
        playing, recorded_only = self.player.playing, replay is not None and not replay.options.live
        turns = core_of(self.cell).session.turns
        return {
            "name": "playing" if playing else name,
            "reason": reason and clip(reason, 1000),
            "can_say": name in ("idle", "aborted", "failed")
            and not (recorded_only or turns.refusal),
            "can_step": bool(gate.open_calls("pending") or turns.awaits_start) and name != "closed",
            "can_pause": any(driver.takes_more for driver in tuple(gate.drivers)),
            "replay": recorded_only,
        }

    def _end(self, gate: Gate, at: int) -> int:
        ahead = self.branches.ahead
        recorded = self._recorded_end if gate.replay and gate.replay.following else 0
        return max(at, ahead.end if ahead else 0, recorded)

    def _prompts_for(self, gate: Gate) -> list[str]:
        """After a reset or a rewind, what the user said next on the branch that was left."""
        ahead = self.branches.ahead
        again = ahead.messages[gate.book.turn : gate.book.turn + 1] if ahead else []
        offered = dict.fromkeys([*again, *self._prompts])
        # A click sends the text as it is shown, so one with a secret cannot be offered.
        return [t for t in offered if 0 < len(t) <= _LONGEST_PROMPT and hide(t) == t]

    def _tool_rows(self, gate: Gate) -> Data:
        # Each of these is replaced when it changes, so a step need not look at any mock.
        settings, breakpoints = core_of(self.cell).settings, self.player.breakpoints
        mocks = (mocks_of(self.cell).on, settings.mocks.on)
        inputs = (*mocks, settings.catalog.entries, settings.allow_real, breakpoints)
        cached, uses = self._tools, (self._run, len(gate.book.unlogged.mocks))
        is_toggled = cached is None or any(map(operator.is_not, inputs, cached[0]))
        if cached is None or is_toggled or uses != cached[1]:
            rows = tool_rows(self.cell, self.player.caller(), breakpoints)
            cached = self._tools = (inputs, uses, rows)
        if is_toggled:
            self._toggled = next(_serials)  # A mock may have changed beyond its preview.
        return cached[2]
