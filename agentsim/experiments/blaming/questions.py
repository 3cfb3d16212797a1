"""Asks the model many variations of one request, side by side and within a budget."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from agentsim.errors import UsageError
from agentsim.experiments.asking import Stopped, ask_patiently
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.experiments.blaming.respondents import Respondent
from agentsim.experiments.meters import Meter
from agentsim.log.replies import Reply
from agentsim.runtime.loop import loop_thread

Answer = Reply | Exception
"""A model may fail on what is left of a request. That says something of the pieces too."""

_STOPPED = "It was stopped"


class Questions:
    def __init__(
        self,
        respondent: Respondent,
        pieces: Pieces,
        meter: Meter,
        concurrency: int,
        timeout: float | None,
        seed: object,
        on_answer: Callable[[], object],
    ) -> None:
        self._respondent, self._pieces, self._meter = respondent, pieces, meter
        self._concurrency, self._timeout, self._on_answer = concurrency, timeout, on_answer
        seed = uuid.uuid4().hex if seed is None else seed
        self._seeds = (repr((seed, number)) for number in itertools.count())
        self._is_stopped = False
        self._batch: asyncio.Future[Any] | None = None

    def stop(self) -> None:
        """Give up the questions under way, and ask no more. Any thread may call this."""
        self._is_stopped = True
        loop_thread().soon(lambda: self._batch and self._batch.cancel())

    def ask(self, batch: Sequence[Collection[int]]) -> list[Answer]:
        """Ask once for each set of pieces, with those left out."""
        return loop_thread().block(self._ask_all(batch))

    async def _ask_all(self, batch: Sequence[Collection[int]]) -> list[Answer]:
        if self._is_stopped:
            raise Stopped(_STOPPED)
        turns = asyncio.Semaphore(self._concurrency)
        asked = [self._ask(left_out, next(self._seeds), turns) for left_out in batch]
        self._batch = asyncio.gather(*asked, return_exceptions=True)
        try:
            answers = await self._batch
        except asyncio.CancelledError:
            if self._is_stopped:
                raise Stopped(_STOPPED) from None
            raise
        for answer in answers:
            if isinstance(answer, Stopped | UsageError) or not isinstance(answer, Answer):
                raise answer
        return [answer for answer in answers if isinstance(answer, Answer)]

    async def _ask(self, left_out: Collection[int], seed: str, turns: asyncio.Semaphore) -> Reply:
        ask = partial(self._respondent.ask, self._pieces.leaving_out(left_out), seed)
        async with turns:
            return await ask_patiently(ask, self._meter, self._timeout, self._on_answer)
