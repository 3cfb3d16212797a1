"""One question to a model outside any run: within a budget and a time, and through an outage."""

import asyncio
from collections.abc import Awaitable, Callable

from agentsim.engine.outages import is_outage
from agentsim.errors import KeyMissing, describe
from agentsim.experiments.meters import Meter
from agentsim.log.replies import Reply
from agentsim.log.values import shorten
from agentsim.runtime.running import Interrupted

WAITS_AFTER_AN_OUTAGE = (0.5, 2.0, 8.0)  # seconds


class Stopped(Exception):
    """No more can be asked. Its text says why, as the start of a sentence."""


async def ask_patiently(
    ask: Callable[[], Awaitable[Reply]],
    meter: Meter,
    timeout: float | None,
    on_call: Callable[[], object],
) -> Reply:
    """`on_call` is told of each attempt, once that has ended."""
    waits = list(WAITS_AFTER_AN_OUTAGE)
    while True:
        if not meter.spend():
            raise Stopped("The budget ran out")
        try:
            async with asyncio.timeout(timeout) as limit:
                return await ask()
        except (KeyboardInterrupt, Interrupted):  # The model's own code has raised one.
            raise Stopped("It was interrupted") from None
        except Exception as error:
            if limit.expired():
                raise Stopped(f"The model took over {timeout:g} seconds") from None
            if isinstance(error, KeyMissing) or not is_outage(error):
                raise
            if not waits:
                why = shorten(describe(error), 200)
                raise Stopped(f"The provider kept failing ({why})") from None
        finally:
            on_call()
        await asyncio.sleep(waits.pop(0))
