"""One conversation under many mocks."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

from tqdm.auto import tqdm

from agentsim.errors import MockError, UsageError
from agentsim.log.values import shorten
from agentsim.mocks.ready_made import OneOf
from agentsim.mocks.table import keyed
from agentsim.recording import Recording
from agentsim.repeats.policy import DEFAULT_POLICY, RepeatPolicy
from agentsim.testing.cases import Case, Result, Setup, crashed
from agentsim.testing.outcomes import Row, Sweep, as_sweep

_THREADS = 8

Planned = list[tuple[dict[str, str], dict[str, Any]]]
"""Each case's labels and mocks."""


def sweep(
    agent: object,
    messages: str | Sequence[str],
    mocks: Mapping[Any, Any] | None = None,
    *,
    success: Callable[[Recording], bool] | None = None,
    executor: Executor | None = None,
    repeats: RepeatPolicy | None = DEFAULT_POLICY,
    allow_real: bool = True,
    max_steps: int | None = 1000,
    timeout: float | None = 300,
    progress: bool = True,
) -> Sweep:
    """Say `messages` under each combination of `mocks`, and return a DataFrame with a row each.

    `mocks` maps a tool to a list of mocks, or to a dict of named ones; `...` is the real tool.
    Without it, the cases are a run with no mock, then each tool with each fault in turn. `agent`
    may be a function that makes one per case. `success` says which finished runs did their job.
    """
    messages = [messages] if isinstance(messages, str) else messages
    if not isinstance(messages, Sequence) or {type(text) for text in messages} != {str}:
        raise UsageError("messages is a user message, or a list of them.")
    setup = Setup(agent, tuple(messages), repeats, allow_real, max_steps, timeout)
    planned = [({"tool": "(none)", "fault": "none"}, {})] if mocks is None else _grid(mocks)
    with setup.simulator() as trial:  # A mistake that every case shares is an error, not a row.
        trial.mocks.update(dict.fromkeys(keyed(mocks or {})))
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(_THREADS, "agentsim-sweep")
            stack.callback(executor.shutdown, wait=False)
        bar = stack.enter_context(tqdm(total=len(planned), unit="case", disable=not progress))
        results = _run(setup, planned, executor, bar)
        if mocks is None:
            faults = _faults(results[0])
            bar.total = 1 + len(faults)
            planned, results = planned + faults, results + _run(setup, faults, executor, bar)
    rows = [
        Row(labels, list(used), result)
        for (labels, used), result in zip(planned, results, strict=True)
    ]
    return as_sweep(rows, results[0] if mocks is None else None, success)


def _grid(mocks: Mapping[Any, Any]) -> Planned:
    axes = {tool: _named(tool, options) for tool, options in keyed(mocks).items()}
    if not axes:
        raise MockError("mocks is empty. Leave it out to try every single-tool fault.")
    return [
        (
            dict(zip(axes, names, strict=True)),
            {t: axes[t][n] for t, n in zip(axes, names, strict=True) if axes[t][n] is not ...},
        )
        for names in itertools.product(*axes.values())
    ]


def _named(tool: str, options: Any) -> dict[str, Any]:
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


def _faults(baseline: Result) -> Planned:
    outputs = {
        (event.agent, event.tool): event.output
        for event in baseline.recording.events
        if event.kind == "function_call_output" and event.source == "real" and not event.is_error
    }
    namesakes = Counter(entry.name for entry in baseline.tools)
    planned: Planned = []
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
        planned += [({"tool": key, "fault": name}, {key: mock}) for name, mock in faults.items()]
    return planned


def _run(setup: Setup, planned: Planned, executor: Executor, bar: Any) -> list[Result]:
    futures = [_submit(executor, Case(setup, mocks)) for _, mocks in planned]
    try:
        for _ in as_completed(futures):
            bar.update()
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return [crashed(error) if (error := f.exception()) else f.result() for f in futures]


def _submit(executor: Executor, case: Case) -> Future[Result]:
    try:
        return executor.submit(case)
    except Exception as error:  # such as a mock that cannot be sent to a worker
        failed: Future[Result] = Future()
        failed.set_exception(error)
        return failed
