"""All that the panel shows of one cell, as JSON data. Its size does not grow with the log."""

import dataclasses
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from agentsim.engine.logbook import WrittenLog
from agentsim.log.asides import SHOWN_KINDS, Aside
from agentsim.log.events import Event, origin, starts_turn
from agentsim.log.requests import asides_of
from agentsim.notebook.screen.branches import Branches, describe_change, end_of
from agentsim.notebook.screen.cards import MOST_CARDS, card, repeat_notice
from agentsim.notebook.screen.inspector import Inspector, loops_in
from agentsim.notebook.screen.lines import Filter, Lines
from agentsim.notebook.screen.outside import Outside
from agentsim.notebook.screen.paging import Pager, bubble_at, in_conversation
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
        self._lines = Lines(WrittenLog(), Outside())
        self.timeline = Pager(
            TIMELINE_ROWS,
            lambda row: self._lines.kept(row, self.filter),
            lambda key: self._lines.draw(key, self.filter.wanted),
        )
        self.conversation = Pager(
            _BUBBLES,
            lambda row: (row,) if in_conversation(self._lines.book.events[row]) else (),
            lambda row: bubble_at(self._lines.book, row),
        )
        self.branches = Branches()
        self.policy = cell.repeats or DEFAULT_POLICY
        """The repeat policy, or while the guard is off, the one to switch on again."""
        self._prompts = list(prompts)
        self._followed_run: object = None
        self._visited: list[str] = []
        self._has_program = False
        self._asides_read = 0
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
    def lines(self) -> Lines:
        self._follow(self.live.preview, self.live.identity)
        return self._lines

    @property
    def inspector(self) -> Inspector:
        blocked = {call.step for call in self.live.pending if call.is_blocked}
        return Inspector(self.lines, self._guarding(), blocked, self.live.errors)

    def longest_log(self) -> Sequence[Event]:
        """Return the log that reaches as far as the scrubber does."""
        preview, ahead = self.live.preview, self.branches.ahead
        own = preview.events_left if preview else self.live.log.log()
        return ahead.events if ahead and ahead.end > end_of(own) else own

    def describe(self) -> Data:
        cell, live, preview = self.cell, self.live, self.live.preview
        self._follow(preview, live.identity)
        book = self._lines.book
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
            **self._branch_keys(),
            "has_program": self._has_program,
            "prompts": self._prompts_for(),
            "conversation": self.conversation.describe(book.events),
            "timeline": self.timeline.describe(book.events),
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
            # What came before a tool call is on that call's line. Other steps have none yet.
            "outside": None
            if any(call.tool and call.step == at for call in calls)
            else self._lines.outside.describe([(at, False)]),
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

    def _follow(self, preview: Preview | None, run: object) -> None:
        """Take in the events that are new since the last screen."""
        book = preview.log if preview else self.live.log
        if run is not self._followed_run:  # An agent that has caught up is in the same run.
            self._followed_run, self._run = run, next(_serials)
        if book is not self._lines.book:
            outside = Outside(_effects_before(preview) if preview else ())
            is_replay = self.live.offers_recorded_outputs or self.live.is_recorded_only
            self._lines = Lines(book, outside, is_replay)
            self._scanned, self._asides_read, self._repeat = 0, 0, None
            self._detections, self._loops = [], None
        self._follow_asides(book)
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

    def _follow_asides(self, book: WrittenLog) -> None:
        fresh = book.asides[self._asides_read :]
        self._asides_read += len(fresh)
        if self._lines.outside.add(fresh):  # They may belong to a line that is already there.
            (self.timeline.read_again if self.filter.wanted else self.timeline.draw_again)()
        # Once there, the tab stays: it must not come and go as the user steps back and forth.
        self._has_program = (
            self._has_program
            or any(aside.kind in SHOWN_KINDS for aside in fresh)
            or bool(self.cell.state)
            or not isinstance(self.cell.result, str | None)
        )

    def _branch_keys(self) -> Data:
        """Return the branch that is this very run, if one is, and the one that was left last."""
        ahead, offered = self.branches.ahead, self.branches.describe()
        is_here = ahead is not None and len(ahead.events) == len(self._lines.book.events)
        here = str(ahead.index) if ahead and is_here else None
        known = [key for key in self._visited if key in offered]
        others = [key for key in dict.fromkeys([*known, *offered]) if key != here]
        self._visited = [*others, here] if here else others
        return {"branch_here": here, "branch_left": others[-1] if others else here}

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


def _effects_before(preview: Preview) -> list[Aside]:
    """Return the asides of the run that is being left, less those of calls that are undone."""
    undone = {call.step for call in preview.pending}
    return [a for a in asides_of(preview.events_left) if not (a.inside and a.step in undone)]
