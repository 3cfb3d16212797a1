"""A sweep runs one conversation under many mocks. Each case is a variant with one trial."""

import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from tqdm.auto import tqdm

from agentsim.errors import MockError, UsageError
from agentsim.experiments.cases import Case, RunResult
from agentsim.experiments.plans import NOT_GIVEN, Approve, RunPlan, Setup
from agentsim.experiments.sweep_table import Sweep, SweepCase, as_sweep
from agentsim.experiments.trial_runner import TrialRunner
from agentsim.log.failures import failed
from agentsim.log.values import shorten
from agentsim.mocks.ready_made import OneOf
from agentsim.mocks.table import keyed
from agentsim.recording import Recording
from agentsim.repeats.policy import RepeatPolicy


def sweep(
    agent: object,
    messages: str | Sequence[str],
    mocks: Mapping[Any, Any] | None = None,
    *,
    success: Callable[[Recording], bool] | None = None,
    executor: Executor | None = None,
    repeats: RepeatPolicy | None = NOT_GIVEN,
    allow_real: bool = NOT_GIVEN,
    approve: Approve = None,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Sweep:
    """Say `messages` under each combination of `mocks`, and return a DataFrame with a row each.

    `mocks` maps a tool to a list of mocks, or to a dict of named ones; `...` is the real tool.
    Without it, the cases are a run with no mock, then each tool with each fault in turn. `agent`
    may be a Sandbox, or a function of no arguments that makes one per case.
    `success` says which finished runs did their job. For any other agent, a tool with no mock stops
    the sweep unless `allow_real` is given. `approve` is as for `trials`.

    After the labels, the columns are `outcome`, `calls`, `errors`, `repeats`, the last `reply`,
    the `reason` for a crash or a stop, and the `recording`. The outcomes:

    - `finished`: Every turn ended, with no repeat.
    - `gave up`: The same, but the last tool result was an error, or the agent called only some of
      the tools of the plain run.
    - `failed`: `success=`, a function of the recording that replaces that guess, returned false.
    - `looped`: Every turn ended, after a repeat was detected.
    - `aborted`: The guard ended a turn.
    - `capped`: The framework's own cap ended a turn.
    - `unfinished`: It met `max_steps` (1,000 a turn) or `timeout` (300 seconds a case).
    - `crashed`: The model or the agent raised.
    - `outage`, `lost`, `unanswered`: Not the agent's doing, as in `trials`.
    - `not called`: The tool with the fault was never called.

    Cases run on eight threads, each in a simulator of its own and outside any `mock_tools` block.
    """
    messages = [messages] if isinstance(messages, str) else messages
    if not isinstance(messages, Sequence) or {type(text) for text in messages} != {str}:
        raise UsageError("messages is a user message, or a list of them.")
    settings = agent, repeats, allow_real, approve, max_steps, timeout
    setup = Setup(*settings, is_sweep=True, makes_agent=makes_an_agent(agent))
    cases = [SweepCase({"tool": "(none)", "fault": "none"}, {})] if mocks is None else _grid(mocks)
    # A mistake that every case shares is an error, not a row.
    Case(setup, RunPlan(mocks=dict.fromkeys(keyed(mocks or {})))).simulator().close()
    with tqdm(total=len(cases), unit="case", disable=not progress) as bar:
        results = _run(TrialRunner(setup, bar.update, executor=executor), messages, cases)
        if mocks is None:
            cases += (faults := _faults(results[0]))
            bar.total = len(cases)
            results += _run(TrialRunner(setup, bar.update, executor=executor), messages, faults)
    return as_sweep(cases, results, results[0] if mocks is None else None, success)


def _run(runner: TrialRunner, messages: Sequence[str], cases: list[SweepCase]) -> list[RunResult]:
    # Two cases may have the same name, so each also has its position in its key.
    plans = {
        (case.name, position): RunPlan(messages, mocks=case.mocks, labels={"variant": case.name})
        for position, case in enumerate(cases)
    }
    if runner.run(plans) is not None:  # A sweep has no budget, so it was interrupted.
        raise KeyboardInterrupt
    return list(runner.results.values())


def _grid(mocks: Mapping[Any, Any]) -> list[SweepCase]:
    """Return a case for each combination of the tools' mocks."""
    axes = {tool: _named(tool, options) for tool, options in keyed(mocks).items()}
    if not axes:
        raise MockError("mocks is empty. Leave it out to try every single-tool fault.")
    cases = []
    for names in itertools.product(*axes.values()):
        labels = dict(zip(axes, names, strict=True))
        chosen = {tool: axes[tool][name] for tool, name in labels.items()}
        cases.append(SweepCase(labels, {t: mock for t, mock in chosen.items() if mock is not ...}))
    return cases


def _named(tool: str, options: Any) -> dict[str, Any]:
    """Return the mocks to try on one tool, each under the name that the table shows."""
    options = options.options if isinstance(options, OneOf) else options
    if not isinstance(options, Mapping | list | tuple) or not options:
        raise MockError(f"Give {tool!r} a list of mocks to try, or a dict of named ones.")
    if isinstance(options, Mapping):
        return {str(name): mock for name, mock in options.items()}
    named: dict[str, Any] = {}
    for index, mock in enumerate(options):
        name = "real" if mock is ... else getattr(mock, "__name__", None) or shorten(repr(mock), 40)
        named[f"{name} [{index}]" if name in named else name] = mock
    return named


def _faults(baseline: RunResult) -> list[SweepCase]:
    """Return a case for each fault of each tool. An empty result has the usual result's type."""
    outputs = {
        (event.agent, event.tool): event.output
        for event in baseline.recording.events
        if event.kind == "function_call_output" and event.source == "real" and not failed(event)
    }
    namesakes = Counter(entry.name for entry in baseline.tools)
    cases = []
    for entry in baseline.tools:
        if entry.unreachable:
            continue
        key = entry.name if namesakes[entry.name] == 1 else f"{entry.agent}.{entry.name}"
        usual = outputs.get((entry.agent, entry.name))
        faults = {
            "error": ConnectionError(f"{entry.name} is unavailable"),
            "timeout": TimeoutError(f"{entry.name} gave no result in time"),
            "empty": type(usual)() if isinstance(usual, dict | list | str) else None,
        }
        for name, mock in faults.items():
            cases.append(SweepCase({"tool": key, "fault": name}, {key: mock}))
    return cases


def makes_an_agent(thing: Any) -> bool:
    """Return whether `thing` is a class, or a function that needs no argument.

    A function that takes the user's message is a program, and so is an agent itself.
    """
    if not inspect.isfunction(thing):
        return inspect.isclass(thing)
    return all(
        p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for p in inspect.signature(thing).parameters.values()
    )
