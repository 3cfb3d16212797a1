"""`Suite`: what a change to the agent does to the conversations that it has had."""

import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from agentsim.adapters.script.script import Script
from agentsim.engine.changes import EVERY_AGENT, Change, changes_from
from agentsim.engine.settings import effects_in
from agentsim.errors import ExpectationError, FormatError, UsageError, logger
from agentsim.experiments.cases import RunResult
from agentsim.experiments.meters import shared_meter
from agentsim.experiments.scheduler import MOST_SUBMITTED, THREADS, check_limits
from agentsim.log.edited_requests import Ignored, Patterns
from agentsim.log.names import name_of, suggest
from agentsim.log.values import shorten
from agentsim.recording import Readable, events_of
from agentsim.simulator.sandbox import Sandbox, subject_of
from agentsim.testing.suite.accepting import recording_again, with_metadata_of
from agentsim.testing.suite.checking import Checked, check
from agentsim.testing.suite.commands import UNKNOWN_AGENT, accept_command
from agentsim.testing.suite.comparing import Compared, Comparison, unknown
from agentsim.testing.suite.folder import Entry, Folder, has_a_reply
from agentsim.testing.suite.jobs import as_they_end
from agentsim.testing.suite.replaying import Today, tools_in
from agentsim.testing.suite.tables import Acceptances, Checks, Comparisons
from agentsim.views.summary import counted

__tracebackhide__ = True

T = TypeVar("T")
_CHANGES = ("instructions", "replace", "settings", "model", "agent")
_MOST_EXPLAINED = 10
_INTERRUPTED = "It was interrupted."


class Names(list[str]):
    """pytest skips a test that has no parameters, so our plugin fails it with `why_empty`."""

    why_empty = ""


class Suite:
    """Saved or imported conversations in `folder`, and today's agent.

    `ignore` has regular expressions for text that may differ, such as a date in the prompt.
    `allow_effects` is as on a `Simulator`. A conversation is named after its file, and with
    `[0]`, `[1]` and so on if the file has several.

    Each method has a progress bar, takes an `executor` as `trials` does, and has up to
    `concurrency` conversations under way.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        agent: object,
        *,
        ignore: Patterns = (),
        allow_effects: bool | Sequence[str] = False,
    ) -> None:
        self._folder = Folder(folder)
        self._today = Today(_checked_agent(agent), Ignored(ignore), effects_in(allow_effects))

    @property
    def names(self) -> list[str]:
        """The conversations' names. A file that cannot be read is among them."""
        names = Names(self._folder.entries())
        names.why_empty = self._folder.why_empty
        return names

    def add(self, run: Readable, name: str) -> Path:
        """Save one more conversation, under a name that is not taken. Returns its file."""
        events_of(run)
        if not has_a_reply(run):
            raise UsageError("The model has not replied in this run, so there is nothing to keep.")
        return self._folder.add(run, name)

    def check(
        self,
        real_tools: Iterable[object] = (),
        *,
        executor: Executor | None = None,
        concurrency: int | None = None,
        progress: bool = True,
    ) -> Checks:
        """Replay each conversation with no model, and no tool but those in `real_tools`.

        A row has the `run`, its `status`, and the `step` and the `difference` that decided that:
        `same`, `request changed`, `result changed`, `diverged` (the agent's code does something
        else), or `unreadable`. As in any replay, a tool with `rerun` runs, and so does a script's
        that kept to its own copy of the folder.
        """
        entries = self._entries()
        found = self._check(entries, self._tools(real_tools), executor, concurrency, progress)
        return Checks.from_rows(
            [(n, *c.difference[:3], entries[n].recording, c.replay) for n, c in found.items()]
        )

    def expect_same(self, name: str | None = None, *, real_tools: Iterable[object] = ()) -> None:
        """Fail a test unless `check` finds that conversation, or else every one, the same."""
        tools = self._tools(real_tools)
        found = self._check(self._entries(name), tools, None, None, progress=False)
        unlike = {n: c.difference for n, c in found.items() if c.difference.status != "same"}
        if not unlike:
            return
        lines = [
            f"{run}: {status}{f' at step {step}' if step else ''}\n{text}"
            for run, (status, step, text, _) in list(unlike.items())[:_MOST_EXPLAINED]
        ]
        if len(unlike) > _MOST_EXPLAINED:
            lines.append(f"And {len(unlike) - _MOST_EXPLAINED} more.")
        if any(d.status != "unreadable" and not d.is_another_agents for d in unlike.values()):
            names = [] if name is None else [name]
            command = accept_command(self._folder.shown, self._today, names, tools)
            given = [repr(names)] * bool(names) + [f"real_tools={sorted(tools)!r}"] * bool(tools)
            yours = f", with your agent as {UNKNOWN_AGENT}" if UNKNOWN_AGENT in command else ""
            lines.append(
                "suite.compare() shows what the model would now do differently. If the change is "
                f"meant, call suite.accept({', '.join(given)}), or run this{yours}:\n    {command}"
            )
        raise ExpectationError("\n\n".join(lines))

    def compare(
        self,
        n: int = 5,
        budget: int | None = None,
        *,
        judge: Any = None,
        seed: int | str | None = None,
        executor: Executor | None = None,
        concurrency: int | None = None,
        timeout: float | None = 300,
        progress: bool = True,
        **change: Any,
    ) -> Comparisons:
        """Ask today's model at each recorded model call whose request now differs. No tool runs.

        `change` is any of `instructions`, `replace`, `settings`, `model` and `agent`, as on `fork`
        from the start, but `replace` reaches every role. Where a log does not have the whole
        request, as most imported ones do not, every call is asked.

        The `verdict` is `same` if the first answer takes the recorded action. Otherwise up to `n`
        are drawn, and it is `changed` if most differ, or else `unsteady`. Two replies in words are
        the same action, unless the model `judge` says that they differ. It is `unknown` if the
        `budget` of model calls has run out, the model fails, or the conversation does not replay.
        """
        if type(n) is not int or n < 1:
            raise UsageError(f"n is the most answers for one step, 1 or more, not {n!r:.40}.")
        if not (judge is None or callable(judge)):
            raise UsageError(f"judge is one of agentsim's models, not {judge!r:.60}.")
        check_limits(concurrency, budget)
        today, changes = self._changed(change)
        entries, found = self._entries(), dict[str, Compared]()
        seed = uuid.uuid4().hex if seed is None else seed
        with shared_meter(executor, budget or math.inf) as meter:
            comparison = Comparison(today, changes, n, judge, seed, timeout, meter)
            jobs = {name: partial(comparison.of, entry) for name, entry in entries.items()}
            _until_interrupted(found.__setitem__, jobs, executor, concurrency, progress)
        if len(found) == len(entries):
            _check_that_they_applied(changes, [each for each in found.values() if each.is_whole])
        rows = [
            (name, *step, entry.recording)
            for name, entry in entries.items()
            for step in (found[name].steps if name in found else [unknown(_INTERRUPTED)])
        ]
        table = Comparisons.from_rows(rows)
        _warn_of(table.loc[table["verdict"] == "unknown", "now"], "step", "compared")
        return table

    def accept(
        self,
        names: str | Iterable[str] | None = None,
        real_tools: Iterable[object] = (),
        *,
        budget: int | None = None,
        executor: Executor | None = None,
        concurrency: int | None = None,
        timeout: float | None = 300,
        progress: bool = True,
    ) -> Acceptances:
        """Record again, with today's model, the conversations that `check` does not find the same.

        The user says what they said then. Tools other than `real_tools` answer from the old
        recording, as does one that was mocked in it. A conversation that cannot be finished is
        `kept` as it was, and its `note` says why.

        A file that holds just that run of ours is replaced. Any other, such as an imported log,
        stays as it is, and `NAME.accepted.jsonl` takes its place in the suite.
        """
        check_limits(concurrency, budget)
        entries, tools = self._entries(names), self._tools(real_tools)
        rows: dict[str, tuple[Any, ...]] = {}

        def take(name: str, result: RunResult) -> None:
            old, status = entries[name].recording, "kept"
            assert old is not None
            note = result.reason or f"The run was {result.outcome}."
            if result.outcome == "unanswered":
                note += " A tool runs only if real_tools names it."
            if result.outcome == "finished":
                try:
                    path = self._folder.replace(
                        entries[name], with_metadata_of(old, result.recording)
                    )
                    status, note = "accepted", f"Saved as {path.name}."
                except FormatError as error:
                    note = str(error)
            rows[name] = name, status, note, result.spent, old, result.recording

        with shared_meter(executor, budget or math.inf) as meter:
            cases = {}
            for name, (found, _) in self._check(
                entries, tools, executor, concurrency, False
            ).items():
                if found.status == "same":
                    continue
                is_ours = (
                    old := entries[name].recording
                ) is not None and not found.is_another_agents
                rows[name] = name, "kept", _INTERRUPTED if is_ours else found.text, 0, old, None
                if is_ours and old is not None:
                    cases[name] = recording_again(self._today, old, tools, meter, timeout)
            _until_interrupted(take, cases, executor, concurrency, progress)
        table = Acceptances.from_rows([*rows.values()])
        _warn_of(table.loc[table["status"] == "kept", "note"], "conversation", "recorded again")
        return table

    def __repr__(self) -> str:
        return f"<Suite: {counted(len(self.names), 'conversation')} in {self._folder.shown}>"

    def _entries(self, names: str | Iterable[str] | None = None) -> dict[str, Entry]:
        if not (entries := self._folder.entries()):
            raise UsageError(self._folder.why_empty)
        if names is None:
            return entries
        is_a_list = isinstance(names, Iterable) and not isinstance(names, str)
        chosen = list(names) if is_a_list else [str(names)]
        for name in (name for name in chosen if name not in entries):
            hint = shorten(suggest(str(name), entries, "conversations"), 300)
            raise UsageError(f"The suite has no conversation {name!r:.80}. {hint}")
        return {name: entries[name] for name in chosen}

    def _tools(self, given: Iterable[object]) -> frozenset[str]:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise UsageError(f"real_tools is a list of tools, not {given!r:.60}.")
        if names := frozenset(map(name_of, given)):
            runs = (entry.recording for entry in self._entries().values() if entry.recording)
            known = {name for run in runs for name in tools_in(run)}
            known |= {entry.name for entry in subject_of(self._today.agent).adapter.tools()}
            for name in sorted(names - known):
                raise UsageError(
                    f"real_tools names {name!r}, which is no tool. {suggest(name, known)}"
                )
        return names

    def _check(
        self,
        entries: Mapping[str, Entry],
        tools: frozenset[str],
        executor: Executor | None,
        concurrency: int | None,
        progress: bool,
    ) -> dict[str, Checked]:
        check_limits(concurrency, None)
        # A replay waits for nothing, so threads help only where each is a process.
        usual = (os.cpu_count() or 1) if isinstance(self._today.agent, Script) else 1
        at_once = concurrency or (usual if executor is None else MOST_SUBMITTED)
        jobs = {name: partial(check, self._today, entry, tools) for name, entry in entries.items()}
        found = dict(as_they_end(jobs, executor, at_once, progress))
        return {name: found[name] for name in entries}

    def _changed(self, given: Mapping[str, Any]) -> tuple[Today, list[Change]]:
        for name in given.keys() - set(_CHANGES):
            raise UsageError(
                f"compare cannot change {name!r}. {suggest(name, _CHANGES, 'changes')}"
            )
        instructions, pairs, settings, model, agent = map(given.get, _CHANGES)
        changes = changes_from(instructions, model, None, settings, None)
        changes += changes_from(None, None, pairs, None, EVERY_AGENT)
        today = self._today if agent is None else replace(self._today, agent=_checked_agent(agent))
        # An agent that is named may have no part in some conversations.
        return today, [replace(change, is_known=True) for change in changes]


def _checked_agent(agent: object) -> object:
    if isinstance(agent, Readable):
        raise UsageError("A suite takes the agent itself. To add a run, use suite.add(run, name).")
    if not isinstance(agent, Sandbox):
        subject_of(agent)
    return agent


def _until_interrupted(
    take: Callable[[str, T], object],
    jobs: Mapping[str, Callable[[], T]],
    executor: Executor | None,
    concurrency: int | None,
    progress: bool,
) -> None:
    at_once = concurrency or (THREADS if executor is None else MOST_SUBMITTED)
    try:
        for name, result in as_they_end(jobs, executor, at_once, progress):
            take(name, result)
    except KeyboardInterrupt:
        logger.warning("%s", _INTERRUPTED)


def _warn_of(reasons: Iterable[str], thing: str, done: str) -> None:
    if listed := list(reasons):
        how_many = counted(len(listed), thing)
        logger.warning("%s could not be %s. The first: %s", how_many, done, listed[0])


def _check_that_they_applied(changes: Sequence[Change], found: Sequence[Compared]) -> None:
    """A change that reached no request would read as one that changes nothing."""
    for place, change in enumerate(changes if found else ()):
        for text in change.replace:
            if not any(text in each.seen_texts for each in found):
                raise UsageError(
                    f"replace= has {shorten(text)!r}, which is in no request of the suite. Case, "
                    "spaces and line breaks count."
                )
        if not any(place in each.applied for each in found):
            raise UsageError(
                "The change reached no request of the suite: the agent that it is for asks no "
                "model, or a function left the instructions as they were."
            )
