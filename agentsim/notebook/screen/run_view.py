"""All that the panel shows of one cell, as JSON data. Its size does not grow with the log."""

import dataclasses
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.engine.logbook import WrittenLog
from agentsim.log.events import Event, origin, starts_turn
from agentsim.notebook.screen.branches import Branches, describe_change, end_of
from agentsim.notebook.screen.cards import MOST_CARDS, card, repeat_notice
from agentsim.notebook.screen.inspector import Inspector, loops_in
from agentsim.notebook.screen.paging import Filter, Pager, bubble_at, in_conversation, line_at
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.toggles import tool_rows
from agentsim.notebook.screen.trees import clip
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.secrets import hide
from agentsim.simulator.cell import Cell, mocks_of
from agentsim.simulator.controls import core_of
from agentsim.simulator.player import Player
from agentsim.simulator.redefined import redefined_notice
from agentsim.simulator.view import LiveRun, Preview

TIMELINE_ROWS = 80
_BUBBLES = 40
_LONGEST_PROMPT = 2000
_serials = itertools.count(1)


class OpenedTranscript(NamedTuple):
    """A transcript that was opened in the panel."""

    name: str
    run: int
    runs: int
    note: str


class RunView:
    def __init__(
        self, cell: Cell, prompts: Sequence[str] = (), opened: OpenedTranscript | None = None
    ) -> None:
        self.cell, self.player, self.opened = cell, Player(cell), opened
        self.live = LiveRun(cell)
        self.filter = Filter()
        self.timeline = Pager(TIMELINE_ROWS, self.filter, line_at)
        self.conversation = Pager(_BUBBLES, in_conversation, bubble_at)
        self.branches = Branches()
        self.policy = cell.repeats or DEFAULT_POLICY
        """The repeat policy, or while the guard is off, the one to switch on again."""
        self._prompts = list(prompts)
        self._followed_run: object = None
        self._followed_book: WrittenLog | None = None
        self._detections: list[Event] = []
        self._loops: Data | None = None
        self._run = self._scanned = self._toggled = 0
        self._repeat: tuple[Event, bool] | None = None
        """The latest call's detection, and whether that call was blocked."""
        self._tools: tuple[tuple[object, ...], object, Data] | None = None

    @property
    def book(self) -> WrittenLog:
        """The log that is shown: while the agent catches up, as it will then be."""
        return preview.log if (preview := self.live.preview) else self.live.log

    @property
    def inspector(self) -> Inspector:
        book, blocked = self.book, {call.step for call in self.live.pending if call.is_blocked}
        policy, errors = self._guarding(), self.live.errors
        return Inspector(book.events, book.requests, policy, blocked, errors, book.asides)

    def describe(self) -> Data:
        cell, live, book, preview = self.cell, self.live, self.book, self.live.preview
        self._follow(book, live.identity)
        self.branches.update(cell.branches, live.log.events)
        self.policy, breakpoints = cell.repeats or self.policy, self.player.breakpoints
        return {
            "run": self._run,
            "events": len(book.events),
            "asides": book.asides_written,
            "title": {"agent": clip(live.agent_name, 80), "cell": cell.name},
            "opened": self.opened and self.opened._asdict(),
            **(self._while_catching_up(preview) if preview else self._present()),
            "changes": list(map(describe_change, (preview or live).changes)),
            "redefined": redefined_notice(names)
            if (names := core_of(cell).redefined.names)
            else None,
            "branches": self.branches.describe(),
            "prompts": self._prompts_for(),
            "conversation": self.conversation.describe(book),
            "timeline": self.timeline.describe(book),
            "filter": dataclasses.asdict(self.filter),
            "loops": self._loops,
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

    def _present(self) -> Data:
        live, caller = self.live, self.player.caller()
        calls, at = live.open_calls, live.position
        repeated = next(((c.repeat, c.is_blocked) for c in calls if c.repeat), self._repeat)
        cards = {
            str(call.step): card(call, live.outlook(call.step, caller) if call.is_pending else None)
            for call in calls[:MOST_CARDS]
        }
        return {
            "status": self._status(can_step=any(call.is_pending for call in calls)),
            "travel": {"at": at, "end": self._end(at)},
            "cards": cards,
            "more_cards": max(0, len(calls) - MOST_CARDS),
            "repeat": repeated and repeat_notice(repeated[0], self._guarding(), repeated[1]),
        }

    def _while_catching_up(self, preview: Preview) -> Data:
        cards = {str(call.step): card(call) for call in preview.pending[:MOST_CARDS]}
        status = {"name": "paused" if cards else "idle", "can_step": bool(cards)}
        end = self._end(max(self.live.position, end_of(preview.events_left)))
        return {
            "status": status | {"catching_up": True},
            "travel": {"at": preview.position, "end": end},
            "cards": cards,
            "more_cards": 0,
        }

    def _guarding(self) -> RepeatPolicy | None:
        """Return the policy as it holds here: along a recording, the guard only reports."""
        policy, is_replaying = self.cell.repeats, self.live.follows_recording
        only_reports = is_replaying or self.live.is_recorded_only
        return dataclasses.replace(policy, enforce=False) if policy and only_reports else policy

    def _follow(self, book: WrittenLog, run: object) -> None:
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

    def _status(self, can_step: bool) -> Data:
        name, reason, live = self.cell.status, self.cell.reason, self.live
        return {
            "name": "playing" if self.player.playing else name,
            "reason": reason and clip(reason, 1000),
            "can_say": name in ("idle", "aborted", "failed") and live.takes_messages,
            "can_step": (can_step or live.awaits_start) and name != "closed",
            "can_pause": live.is_driven,
            "replay": live.is_recorded_only,
        }

    def _end(self, at: int) -> int:
        ahead = self.branches.ahead
        return max(at, ahead.end if ahead else 0, self.live.recorded_end)

    def _prompts_for(self) -> list[str]:
        """Return the messages to offer, starting with what the user said next on a left branch."""
        ahead = self.branches.ahead
        again = ahead.messages[self.live.turn : self.live.turn + 1] if ahead else []
        offered = dict.fromkeys([*again, *self._prompts])
        # A click sends the text as it is shown, so one with a secret cannot be offered.
        return [t for t in offered if 0 < len(t) <= _LONGEST_PROMPT and hide(t) == t]

    def _tool_rows(self) -> Data:
        # Each of these is replaced when it changes, so a step need not look at any mock.
        settings, breakpoints = core_of(self.cell).settings, self.player.breakpoints
        mocks = (mocks_of(self.cell).on, settings.mocks.on)
        inputs = (*mocks, settings.catalog.entries, settings.allow_real, breakpoints)
        cached, uses = self._tools, (self._run, self.live.mock_uses)
        is_toggled = cached is None or any(map(operator.is_not, inputs, cached[0]))
        if cached is None or is_toggled or uses != cached[1]:
            rows = tool_rows(self.cell, self.player.caller(), breakpoints)
            cached = self._tools = (inputs, uses, rows)
        if is_toggled:
            self._toggled = next(_serials)  # A mock may have changed beyond its preview.
        return cached[2]
