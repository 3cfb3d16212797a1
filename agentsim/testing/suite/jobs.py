"""Running a job for each conversation, on an executor."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from tqdm.auto import tqdm

from agentsim.hooks.loops import POLL

T = TypeVar("T")


def as_they_end(
    jobs: Mapping[str, Callable[[], T]], executor: Executor | None, at_once: int, progress: bool
) -> Iterator[tuple[str, T]]:
    """Yield each job's name and result. If the caller stops, no further job begins."""
    waiting, running = list(jobs)[::-1], dict[Future[T], str]()
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(tqdm(total=len(jobs), unit="run", disable=not progress))
        if executor is None and at_once == 1:
            for name, job in jobs.items():
                yield name, _Isolated(job)()
                bar.update()
            return
        if executor is None:
            executor = ThreadPoolExecutor(at_once, "agentsim-suite")
            stack.callback(executor.shutdown, wait=False)
        stack.callback(lambda: [future.cancel() for future in running])
        while waiting or running:
            while waiting and len(running) < at_once:
                name = waiting.pop()
                running[executor.submit(_Isolated(jobs[name]))] = name
            for future in wait(running, POLL, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
                bar.update()


class _Isolated(Generic[T]):
    """Runs a job in an empty context, so that no `mock_tools` block round the suite reaches it."""

    def __init__(self, job: Callable[[], T]) -> None:
        self._job = job

    def __call__(self) -> T:
        return contextvars.Context().run(self._job)
