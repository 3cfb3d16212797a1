"""The tools that an agent has, so that a mock which could never apply is an error."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from agentsim.errors import MockError, UsageError
from agentsim.log.names import name_of, suggest, without_role
from agentsim.mocks.state import parameters_of

EVERY_TOOL = "*"
"""The key of a mock that is for each tool with none of its own."""


class CannotHoldBack(MockError):
    """`allow_real` is off, but a tool would run where the simulator cannot stop it."""


@dataclass(frozen=True)
class ToolEntry:
    """One tool of one agent.

    `owner` is that agent's object, which `mock_tools` matches an instance or class against.
    `unreachable` says why the tool's calls cannot be intercepted, if they cannot.
    `function` is its body, so that `until=` can tell that from a predicate.
    """

    agent: str
    name: str
    description: str = ""
    owner: object = field(default=None, repr=False, compare=False)
    unreachable: str | None = None
    function: object = field(default=None, repr=False, compare=False)


class UnlistedTool(ToolEntry):
    """A tool that a program offers its model and answers itself. It runs only if a reply asks."""


def key_of(tool: object) -> str:
    """Return a mock's key: "tool" for any agent's, or "agent.tool" for `(agent, tool)`."""
    try:
        if isinstance(tool, tuple) and len(tool) == 2:
            return f"{name_of(tool[0])}.{name_of(tool[1])}"
        return name_of(tool)
    except UsageError:
        raise MockError(f"A mock's key is a tool or its name, not {tool!r:.80}.") from None


class Catalog:
    """The known tools. Unless it is `complete`, an unknown name is not yet an error."""

    def __init__(
        self,
        list_tools: Callable[[], Iterable[ToolEntry]],
        complete: bool,
        is_agent: Callable[[object, object], bool] = operator.is_,
    ) -> None:
        self._list_tools, self._is_agent = list_tools, is_agent
        self.entries: tuple[ToolEntry, ...] = ()
        self.complete = complete
        self.may_turn_up: Callable[[str], bool] = lambda name: False
        self._by_key: dict[str, tuple[ToolEntry, ...]] = {}
        self._owners: dict[str, object] = {}
        self.add(list_tools())

    def follow(
        self,
        list_tools: Callable[[], Iterable[ToolEntry]],
        complete: bool,
        is_agent: Callable[[object, object], bool],
    ) -> None:
        """Take another agent's tools in place of those of the same names."""
        if list_tools == self._list_tools:
            return
        self._list_tools, self.complete, self._is_agent = list_tools, complete, is_agent
        old, self.entries, self._by_key, self._owners = self.entries, (), {}, {}
        self.add(list_tools())
        self.add(() if complete else (replace(entry, owner=None) for entry in old))

    def add(self, entries: Iterable[ToolEntry]) -> None:
        added = []
        for entry in entries:
            qualified = f"{entry.agent}.{entry.name}"
            known = self._by_key.get(qualified, ())
            if any(entry.owner is None or entry.owner is other.owner for other in known):
                continue
            for key in (qualified, entry.name):
                self._by_key[key] = (*self._by_key.get(key, ()), entry)
            if entry.owner is not None:
                self._owners.setdefault(entry.agent, entry.owner)
            added.append(entry)
        if added:
            self.entries += tuple(added)

    def knows(self, key: str) -> bool:
        if key == EVERY_TOOL:
            return True
        if key not in self._by_key:
            self.add(self._list_tools())  # The agent may have been given more since.
        return key in self._by_key

    def required_by_signature(self, tool: str) -> list[str] | None:
        """Return the parameters with no default, or None if no function of that name is known."""
        functions = [e.function for e in self._by_key.get(tool, ()) if callable(e.function)]
        parameters = [p for function in functions for p in parameters_of(function)]
        return [p.name for p in parameters if p.default is p.empty] if functions else None

    def selects(self, selector: object, agent: str, owner: object) -> bool:
        """Return whether `mock_tools`' selector (an instance, name or class) means this agent."""
        if isinstance(selector, str):
            return selector in (agent, without_role(agent))
        if owner is None:
            owner = self._owners.get(without_role(agent))
        if isinstance(selector, type):
            return owner is None or isinstance(owner, selector)
        if owner is None:  # A recorded agent has no object, only a name.
            return getattr(selector, "name", None) == agent
        return self._is_agent(owner, selector)

    def _selected(self, selector: object, entries: Iterable[ToolEntry]) -> list[ToolEntry]:
        return [e for e in entries if self.selects(selector, e.agent, e.owner)]

    def check(self, key: str, selector: object = None, *, final: bool = False) -> None:
        """Raise if a mock of `key` could not apply. `final`: all tools have been looked for."""
        if key == EVERY_TOOL:
            return
        matches = list(self._by_key[key]) if self.knows(key) else []
        if selector is not None:
            elsewhere, matches = matches, self._selected(selector, matches)
            if not matches and not self._selected(selector, self.entries):
                return  # The block is about another simulator's agent.
            if not matches and elsewhere and (final or self.complete):
                raise MockError(
                    f"Cannot mock {key!r} here: it is a tool of the agent {elsewhere[0].agent!r}. "
                    "Give that agent to mock_tools."
                )
        if not matches and (final or self.complete) and not self.may_turn_up(key):
            names = [f"{e.agent}.{e.name}" if "." in key else e.name for e in self.entries]
            raise MockError(f"Cannot mock {key!r}: there is no such tool. {suggest(key, names)}")
        for entry in matches:
            if entry.unreachable:
                raise MockError(f"Cannot mock {key!r}: {entry.unreachable}.")

    def gap(self) -> str | None:
        """Return why `allow_real=False` cannot be enforced, or None if it can."""
        for entry in self.entries:
            if entry.unreachable and not isinstance(entry, UnlistedTool):
                return f"allow_real=False cannot hold back {entry.name!r}: {entry.unreachable}"
        return None

    def check_all_reachable(self) -> None:
        if gap := self.gap():
            raise CannotHoldBack(f"{gap}.")
