"""A progress bar for work over many runs."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 1.0


def with_progress(items: Sequence[T], unit: str, enabled: bool = True) -> Iterator[T]:
    """Yield `items`, with a bar once they have taken a while. Quick work imports nothing."""
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(items):
        if enabled and time.monotonic() >= deadline:
            from tqdm.auto import tqdm

            yield from tqdm(items[done:], initial=done, total=len(items), unit=unit, leave=False)
            return
        yield item
