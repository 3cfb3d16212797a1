"""Closing a simulator that nobody holds any more."""

import weakref

from agentsim.simulator.core import Core


class Lifetime:
    """Held by a simulator and its cells, but not by the loop, so that it can be collected."""

    def __init__(self, core: Core) -> None:
        self.core = core
        weakref.finalize(self, core.close_soon).atexit = False  # At exit, cores are waited for.
