"""The three scopes of mocks, and which one wins."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from agentsim.log.names import keys_of
from agentsim.mocks.catalog import EVERY_TOOL
from agentsim.mocks.ready_made import OneOf
from agentsim.mocks.table import InForce, MockTable


class Block(NamedTuple):
    """The agent and the mocks of one `with mock_tools(...)` block."""

    agent: object
    mocks: dict[str, Any]


class Found(NamedTuple):
    mock: Any
    scope: str
    name: str | None


def _found(mock: Any, scope: str, name: str | None) -> Found:
    # A table has a `one_of` as its options. Anywhere else, it is its first.
    return Found(mock, scope, next(iter(mock.options)) if isinstance(mock, OneOf) else name)


# The innermost block is first. It is a tuple, so that no task can change another's blocks.
_blocks: contextvars.ContextVar[tuple[Block, ...]] = contextvars.ContextVar(
    "mock_tools", default=()
)


@contextmanager
def entered(block: Block) -> Iterator[None]:
    _blocks.set((block, *_blocks.get()))
    try:
        yield
    finally:
        # Not reset(): a fixture or generator may leave the block in another context.
        _blocks.set(tuple(other for other in _blocks.get() if other is not block))


class Caller:
    """The context and the cell's mocks of whoever releases a call, captured on their thread."""

    def __init__(
        self, cell: MockTable | None = None, context: contextvars.Context | None = None
    ) -> None:
        self.cell = cell
        self.context = contextvars.copy_context() if context is None else context
        self.blocks = self.context.get(_blocks, ())

    def find(
        self, shared: MockTable, agent: str, owner: object, tool: str, by_name: bool = False
    ) -> Found | None:
        """Return the first match in this context's blocks, the cell's mocks or the simulator's.

        With `by_name`, a mock that is for every tool is passed over.
        """
        if not (self.blocks or shared.on or self.cell is not None):
            return None
        selects, keys = shared.catalog.selects, keys_of(agent, tool)
        blocks = (block for block in self.blocks if selects(block.agent, agent, owner))
        scopes = [(InForce(block.mocks, {}), "context") for block in blocks]
        if self.cell is not None:
            scopes.append((self.cell.in_force, "cell"))
        scopes.append((shared.in_force, "simulator"))
        for (mocks, names), scope in scopes:
            for key in keys:
                if key in mocks:
                    return _found(mocks[key], scope, names.get(key))
            if not by_name and EVERY_TOOL in mocks and mocks[EVERY_TOOL].but.isdisjoint(keys):
                return _found(mocks[EVERY_TOOL].mock, scope, names.get(EVERY_TOOL))
        return None

    def mocks_every_tool(self, shared: MockTable) -> bool:
        return any(key == EVERY_TOOL for key, _ in self.keys(shared))

    def keys(self, shared: MockTable) -> list[tuple[str, object]]:
        """Return each key in force, with the agent that it is limited to, if any."""
        unlimited = (*shared.on, *(self.cell.on if self.cell else ()))
        keys: list[tuple[str, object]] = [(key, None) for key in unlimited]
        return keys + [(key, block.agent) for block in self.blocks for key in block.mocks]
