"""The tool calls of a run, so that a log can answer the second of a kind with its second result."""

from bisect import bisect_left, insort

from agentsim.engine.call import FunctionCall
from agentsim.log.same_calls import CallKey, call_key


class AskedCalls:
    def __init__(self) -> None:
        self._steps: dict[CallKey, list[int]] = {}

    def add(self, call: FunctionCall) -> None:
        if call.blocked_by is None:
            insort(self._steps.setdefault(call_key(call.tool, call.arguments), []), call.step)

    def place_of(self, call: FunctionCall) -> tuple[CallKey, int]:
        """Return its key, and how many calls with that key came before it."""
        key = call_key(call.tool, call.arguments)
        return key, bisect_left(self._steps.get(key, ()), call.step)
