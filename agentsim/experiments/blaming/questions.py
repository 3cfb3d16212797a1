"""Asks the model many variations of one request, side by side and within a budget."""

import asyncio
import itertools
import uuid
from collections.abc import Callable, Collection, Sequence

from agentsim.engine.outages import is_outage
from agentsim.errors import KeyMissing, UsageError, describe
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.experiments.blaming.respondents import Respondent
from agentsim.experiments.meters import Meter
from agentsim.log.replies import Reply
from agentsim.log.values import shorten
from agentsim.runtime.loop import loop_thread
from agentsim.runtime.running import Interrupted

Answer = Reply | Exception
"""A model may fail on what is left of a request. That says something of the pieces too."""

WAITS_AFTER_AN_OUTAGE = (0.5, 2.0, 8.0)  # seconds


class Stopped(Exception):
    """No more can be asked. Its text says why, as the start of a sentence."""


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

    def ask(self, batch: Sequence[Collection[int]]) -> list[Answer]:
        """Ask once for each set of pieces, with those left out."""
        return loop_thread().block(self._ask_all(batch))

    async def _ask_all(self, batch: Sequence[Collection[int]]) -> list[Answer]:
        turns = asyncio.Semaphore(self._concurrency)
        asked = [self._ask(left_out, next(self._seeds), turns) for left_out in batch]
        answers = await asyncio.gather(*asked, return_exceptions=True)
        for answer in answers:
            if isinstance(answer, Stopped | UsageError) or not isinstance(answer, Answer):
                raise answer
        return [answer for answer in answers if isinstance(answer, Answer)]

    async def _ask(self, left_out: Collection[int], seed: str, turns: asyncio.Semaphore) -> Reply:
        edit, waits = self._pieces.leaving_out(left_out), list(WAITS_AFTER_AN_OUTAGE)
        async with turns:
            while True:
                if not self._meter.spend():
                    raise Stopped("The budget ran out")
                try:
                    async with asyncio.timeout(self._timeout) as limit:
                        return await self._respondent.ask(edit, seed)
                except (KeyboardInterrupt, Interrupted):  # The model's own code has raised one.
                    raise Stopped("It was interrupted") from None
                except Exception as error:
                    if limit.expired():
                        raise Stopped(f"The model took over {self._timeout:g} seconds") from None
                    if isinstance(error, KeyMissing) or not is_outage(error):
                        raise
                    if not waits:
                        why = shorten(describe(error), 200)
                        raise Stopped(f"The provider kept failing ({why})") from None
                finally:
                    self._on_answer()
                await asyncio.sleep(waits.pop(0))
