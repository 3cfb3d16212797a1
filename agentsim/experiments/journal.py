"""The journal of `trials`, which lets a call after a crash or a stop do only the rest.

Each run's metadata has two more fields:

- `events` is its number of events, which shows whether it was cut short while being written.
- `experiment` has what the file's earlier runs have not yet recorded of the experiment. Its `parts`
  are a fingerprint of all that the results depend on. Its `state` names the parts that the runs
  themselves change, which are not compared.

A later run with the same variant, task and trial takes the place of an earlier one.
"""

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentsim.errors import TranscriptWarning, UsageError
from agentsim.experiments.fingerprint import Fingerprint, fingerprint
from agentsim.experiments.journal_migration import is_unchanged_since
from agentsim.experiments.judging import judge_for
from agentsim.experiments.plans import LABELS, RunPlan, Setup, TrialKey, VariantAndTask
from agentsim.formats import native
from agentsim.formats.files import resolve
from agentsim.formats.journal import JournalFile, open_journal
from agentsim.loading import load_all
from agentsim.log.values import canonical
from agentsim.recording import Recording
from agentsim.secrets import hide

_MOST_NAMED = 5


class TrialJournal:
    """Stores whole runs, and refuses a file whose runs are from a different experiment."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        setup: Setup,
        plans: Mapping[VariantAndTask, RunPlan],
        seed: object,
    ) -> None:
        self._path = resolve(path)
        self._setup, self._plans, self._seed = setup, plans, seed
        self._parts = self._fingerprint()
        self._written_parts: Fingerprint = {}
        self._written_state: set[str] = set()
        self._added, self._has_duplicates = 0, False
        self.runs: dict[TrialKey, Recording] = {}
        """The latest run of each trial in the file."""
        with open_journal(self._path) as file:
            self._read(file)
            self._size = file.size
            """The size that the file has if nobody else writes to it."""

    def add(self, key: TrialKey, run: Recording) -> None:
        self._has_duplicates |= key in self.runs
        self.runs[key] = run
        self._added += 1
        # A fingerprint may be slow to take, so state is looked for after 1, 2, 4, 8... runs.
        state = self._new_state() if self._added.bit_count() == 1 else set()
        parts = {n: value for n, value in self._parts.items() if n not in self._written_parts}
        lines = _lines(run, parts, state)
        with open_journal(self._path) as file:
            file.append(lines)
        self._size += len(lines)
        self._written_parts |= parts
        self._written_state |= state

    def close(self) -> None:
        """Leave each trial in the file once, with all the state that the runs have shown."""
        if not self._added or not self._path.exists():
            return
        if (state := self._new_state()) or self._has_duplicates:
            self._written_state |= state
            with open_journal(self._path) as file:
                if file.size == self._size:  # Otherwise a rewrite would lose another writer's runs.
                    self._rewrite(file)

    def _fingerprint(self) -> Fingerprint:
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
        """Return the parts that the runs have changed, and that the file does not yet name."""
        now = self._fingerprint()
        changed = {name for name, value in self._parts.items() if now.get(name, value) != value}
        return changed - self._written_state

    def _read(self, file: JournalFile) -> None:
        runs, is_cut = _load(self._path, file)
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
            if isinstance(experiment := about.pop("experiment"), dict):
                self._written_parts |= dict(experiment.get("parts", ()))
                self._written_state.update(experiment.get("state", ()))
            self.runs[about["variant"], about["task_id"], about["trial"]] = run
        if changed := self._changed_parts():
            if any(r.metadata["reward"] is not None or "deferred" in r.metadata for r in whole):
                named, others = ", ".join(changed[:_MOST_NAMED]), len(changed) - _MOST_NAMED
                raise self._refusal(f"{named} and {others} more" if others > 0 else named)
            # No run has a result, as when a key was missing, so the new trials take their place.
            self.runs, self._written_parts, self._written_state = {}, {}, set()
        if is_cut or with_one_digest or len(self.runs) < len(runs):
            self._rewrite(file)

    def _changed_parts(self) -> list[str]:
        """Return the parts whose digests differ from the file's.

        A part that only one side has belongs to a new task or variant, or to a changed part.
        """
        before, state = self._written_parts, self._written_state
        return [n for n, now in self._parts.items() if before.get(n, now) != now and n not in state]

    def _refusal(self, changed: str) -> UsageError:
        return UsageError(
            f"{self._path} is from other trials, so its numbers do not hold for these. "
            f"What has changed: {changed}. Give a new file."
        )

    def _rewrite(self, file: JournalFile) -> None:
        lines = []
        parts, state = self._written_parts, self._written_state
        for run in self.runs.values():
            lines.append(_lines(run, parts, state))
            parts, state = {}, set()
        file.replace(lines)


def _lines(run: Recording, parts: Fingerprint, state: set[str]) -> bytes:
    # The parts are pairs, because under a key such as `api_key` a digest would be hidden.
    experiment = {"parts": [*parts.items()], "state": sorted(state)} if parts or state else {}
    about = run.metadata | {"experiment": experiment, "events": len(run.events)}
    return b"".join(native.lines(native.Run(run.events, about), in_journal=True))


def _load(path: Path, file: JournalFile) -> tuple[list[Any], bool]:
    """Return the runs in the file, and whether a line is cut short."""
    start = file.read(0, native.LONGEST_HEADER)
    if b"\n" not in start and b"\r" not in start and native.header_line({}).startswith(start[:20]):
        return [], bool(start)  # The file is empty, or its writer was killed in the first header.
    file.check_format()
    with warnings.catch_warnings(record=True) as cut:
        warnings.simplefilter("always", TranscriptWarning)
        return load_all(path, progress=False), bool(cut)
