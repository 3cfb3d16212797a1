"""Tells a mock that was edited from one that a cell has only made again."""

from functools import partial
from types import FunctionType, MethodType
from typing import Any

from agentsim.log.values import canonical, capture, without_addresses
from agentsim.mocks.ready_made import ReadyMade
from agentsim.mocks.stand_ins import Logs


def definition(mock: Any) -> object:
    """Return a value that is equal for mocks written alike. Functions compare by their code."""
    match mock:
        case FunctionType():
            return mock.__code__, _as_data([mock.__defaults__, mock.__kwdefaults__])
        case MethodType():
            return definition(mock.__func__)
        case partial():
            return definition(mock.func), _as_data([mock.args, mock.keywords])
        case Logs():
            return mock.runs
        case ReadyMade():
            parts = vars(mock).values()
            flat = [one for part in parts for one in (part if type(part) is tuple else [part])]
            return type(mock), [*map(definition, flat)]
        case BaseException():
            return type(mock), _as_data(mock.args)
    return _as_data(mock)


def _as_data(value: Any) -> str:
    return without_addresses(canonical(capture(value)))
