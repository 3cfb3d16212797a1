"""Trials in a file of our format, so that a call after a crash or a stop does only the rest.

Each run's metadata has its number of `events`, to tell one that was cut while being written, and
`experiment`, with what the earlier runs of the file have not yet said of the experiment: `parts`,
a fingerprint of all that its results depend on, and `state`, the parts that the runs themselves
change. A later run with the same variant, task and trial takes the place of an earlier one.
"""

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentsim.errors import FormatError, TranscriptWarning, UsageError
from agentsim.experiments.fingerprint import Parts, fingerprint
from agentsim.experiments.journal_migration import is_unchanged_since
from agentsim.experiments.judging import judge_for
from agentsim.experiments.plans import LABELS, Plan, Setup, VariantAndTask
from agentsim.formats import native
from agentsim.formats.files import write_atomically
from agentsim.loading import load_all
from agentsim.log.values import canonical
from agentsim.recording import Recording
from agentsim.secrets import hide

Key = tuple[str, Any, int]
"""The variant, the task and the trial."""

_MOST_NAMED = 5


class TrialJournal:
    def __init__(
        self,
        path: str | os.PathLike[str],
        setup: Setup,
        plans: Mapping[VariantAndTask, Plan],
        seed: object,
    ) -> None:
        self._path = Path(path).expanduser()
        self._setup, self._plans, self._seed = setup, plans, seed
        self._parts = self._fingerprint()
        self._written_parts: Parts = {}
        self._written_state: set[str] = set()
        self._added = 0
        self.runs: dict[Key, Recording] = {}
        """The latest of each trial that the file has."""
        self._read()
        self._read_at_first, self._size = len(self.runs), self._path.stat().st_size

    def add(self, key: Key, run: Recording) -> None:
        self.runs[key], self._added = run, self._added + 1
        # A fingerprint may be slow to take, so state is looked for after 1, 2, 4, 8... runs.
        state = self._new_state() if self._added.bit_count() == 1 else set()
        parts = {n: value for n, value in self._parts.items() if n not in self._written_parts}
        data = b"".join(_lines(run, parts, state))
        try:
            with self._path.open("a+b") as file:
                if file.tell():
                    file.seek(-1, os.SEEK_END)
                    data = data if file.read(1) == b"\n" else b"\n" + data
                self._size += file.write(data)
        except OSError as error:
            raise FormatError(f"Cannot append to {self._path}: {error.strerror}.") from error
        self._written_parts |= parts
        self._written_state |= state

    def close(self) -> None:
        """Leave each trial in the file once, with all the state that the runs have shown."""
        if not self._added or not self._path.exists() or self._path.stat().st_size != self._size:
            return  # If other trials have written to it too, to write it again would lose those.
        state, has_doubles = self._new_state(), self._read_at_first + self._added > len(self.runs)
        if state or has_doubles:
            self._written_state |= state
            self._rewrite()

    def _fingerprint(self) -> Parts:
        setup, success = self._setup, self._setup.success
        roots: dict[str, Any] = {"agent": setup.agent, "seed": self._seed}
        for name in ("repeats", "allow_real", "approve", "max_steps", "timeout"):
            roots[name] = getattr(setup, name)
        roots["the version of Python"] = sys.version_info[:2]
        roots["the run that is forked"] = setup.past and canonical(
            [[e.kind, e.tool, e.text, e.arguments, e.output] for e in setup.past.events]
        )
        roots["the fork's changes"] = setup.past and setup.past.changes
        roots["the parent's approvals"] = sorted(map(repr, setup.decisions.latest.items()))
        for (variant, task), plan in self._plans.items():
            roots[f"variants[{variant!r}]"] = dict(plan.changes)
            # In a list, or the result of a tool such as `check_password` would pass for a secret.
            roots[f"mocks[{variant!r}]"] = {tool: [plan.mocks[tool]] for tool in sorted(plan.mocks)}
            roots[f"user[{task!r}]"] = plan.user or plan.messages
            roots[f"success[{task!r}]"] = None if success is None else judge_for(success, task)
        return {hide(name): digest for name, digest in fingerprint(roots).items()}

    def _new_state(self) -> set[str]:
        now = self._fingerprint()
        changed = {name for name, value in self._parts.items() if now.get(name, value) != value}
        return changed - self._written_state

    def _read(self) -> None:
        runs, is_cut = _load(self._path)
        for run in runs:
            if not isinstance(run, Recording) or not {"experiment", *LABELS} <= run.metadata.keys():
                raise UsageError(f"{self._path} holds other runs than trials. Give a new file.")
        whole = [run for run in runs if run.metadata.pop("events", None) == len(run.events)]
        with_one_digest = [run for run in whole if isinstance(run.metadata["experiment"], str)]
        if with_one_digest:
            if not is_unchanged_since(with_one_digest, self._setup, self._plans, self._seed):
                raise self._refusal("the agent, a variant, its messages, its mocks or the seed")
            self._written_parts = dict(self._parts)
        for run in whole:
            about = run.metadata
            if isinstance(said := about.pop("experiment"), dict):
                self._written_parts |= dict(said.get("parts", ()))
                self._written_state |= {*said.get("state", ())}
            self.runs[about["variant"], about["task_id"], about["trial"]] = run
        if changed := self._changed_parts():
            if any(r.metadata["reward"] is not None or "deferred" in r.metadata for r in whole):
                named, others = ", ".join(changed[:_MOST_NAMED]), len(changed) - _MOST_NAMED
                raise self._refusal(f"{named} and {others} more" if others > 0 else named)
            # No run has a result, as when a key was missing, so the new trials take their place.
            self.runs, self._written_parts, self._written_state = {}, {}, set()
        if is_cut or with_one_digest or len(self.runs) < len(runs):
            self._rewrite()

    def _changed_parts(self) -> list[str]:
        """A part that only one side has belongs to a new task or variant, or to a changed part."""
        before, state = self._written_parts, self._written_state
        return [n for n, now in self._parts.items() if before.get(n, now) != now and n not in state]

    def _refusal(self, changed: str) -> UsageError:
        return UsageError(
            f"{self._path} is from other trials, so its numbers do not hold for these. "
            f"What has changed: {changed}. Give a new file."
        )

    def _rewrite(self) -> None:
        lines: list[bytes] = []
        parts, state = self._written_parts, self._written_state
        for run in self.runs.values():
            lines += _lines(run, parts, state)
            parts, state = {}, set()
        write_atomically(self._path, lines)


def _lines(run: Recording, parts: Parts, state: set[str]) -> list[bytes]:
    # As pairs, because a name such as `api_key` would have its digest hidden.
    experiment = {"parts": [*parts.items()], "state": sorted(state)} if parts or state else {}
    about = run.metadata | {"experiment": experiment, "events": len(run.events)}
    return list(native.lines(native.Run(run.events, about), in_journal=True))


def _load(path: Path) -> tuple[list[Any], bool]:
    """Return the runs in the file, which is made if need be, and whether a line is cut short."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            first = file.readline(native.LONGEST_HEADER)
    except OSError as error:
        raise FormatError(f"Cannot open {path}: {error.strerror}.") from error
    is_cut = b"\n" not in first and b"\r" not in first
    if is_cut and native.header_line({}).startswith(first[:20]):
        return [], bool(first)
    if not native.recognises(first.decode(errors="replace")):
        raise FormatError(f"{path} is not an agentsim file, so it was left alone.")
    with warnings.catch_warnings(record=True) as cut:
        warnings.simplefilter("always", TranscriptWarning)
        return load_all(path, progress=False), bool(cut)
