"""Following a recording, and saying where a run leaves it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentsim.log.events import Event
from agentsim.log.replies import Reply
from agentsim.log.tree import Item, ModelNode, ToolNode, Tree, describe_reply, reply_key
from agentsim.log.values import canonical, capture, shorten

LANE = "lane"
"""The key in a reply's `data` for which of one agent's parallel parts asked for it."""


class Track:
    """The recorded calls under one parent that have not been matched yet.

    A call is known by its parent, its name, its arguments and how many like it came before, so the
    order in which parallel calls arrive does not matter. A reply's tool calls come with the reply.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self._models: dict[str, deque[ModelNode]] = defaultdict(deque)
        self._tools: dict[tuple[str | None, str], deque[ToolNode]] = defaultdict(deque)
        for item in items:
            if isinstance(item, ModelNode):
                self._models[item.first.agent].append(item)
            elif isinstance(item, ToolNode):
                self._tools[item.request.tool, canonical(item.request.arguments)].append(item)

    def take_model(self, agent: str, lane: str | None) -> ModelNode | None:
        if not (waiting := self._models.get(agent)):
            return None
        if lane is not None:
            for node in waiting:
                if (node.first.data or {}).get(LANE, lane) == lane:
                    waiting.remove(node)
                    return node
            return None
        return waiting.popleft()

    def take_tool(self, name: str, arguments: Any) -> ToolNode | None:
        waiting = self._tools.get((name, canonical(arguments)))
        return waiting.popleft() if waiting else None

    @property
    def cut_short(self) -> bool:
        """Whether the recording stops here before a final reply, as after a model's failure."""
        replies = [item for item in self.items if isinstance(item, ModelNode)]
        return not replies or bool(replies[-1].calls)

    def first_left(self) -> ModelNode | None:
        heads = [waiting[0] for waiting in self._models.values() if waiting]
        return min(heads, key=lambda node: node.step, default=None)


@dataclass(frozen=True)
class Divergence:
    """A place where a replay differs from its recording."""

    step: int
    what: str
    expected: Any
    got: Any

    def __str__(self) -> str:
        return (
            f"At step {self.step}, {self.what} differs from the recording. "
            f"Expected: {shorten(self.expected, 300)}. Got: {shorten(self.got, 300)}."
        )


@dataclass(frozen=True)
class Script:
    """A recording, and how to replay it. Forks share one."""

    tree: Tree
    live: bool
    """Whether a model can carry on where the recording does not."""
    has_agent: bool = False
    """Whether a real agent's loop asks for the calls, and not the recording itself."""
    real_tools: bool = False
    renamed: tuple[str, str] | None = None
    """The live agent's name, and the name that the recording has for it."""

    @cached_property
    def answered(self) -> dict[tuple[str | None, str], ToolNode]:
        nodes = reversed(self.tree.tools.values())
        return {(n.request.tool, canonical(n.request.arguments)): n for n in nodes if n.output}


class Replay:
    """One run's progress through a Script."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.following = True
        self.more_turns = False
        self.divergences: list[Divergence] = []

    @property
    def stuck(self) -> bool:
        """A result has changed, and no model is there to react."""
        return not self.following and not self.script.live

    def recorded_name(self, agent: str) -> str:
        renamed = self.script.renamed
        return renamed[1] if renamed and renamed[0] == agent else agent

    def recall(self, tool: str | None, arguments: Any) -> ToolNode | None:
        """The first recorded answer to the same call, wherever it was made."""
        return self.script.answered.get((tool, canonical(arguments)))

    def leave(self, step: int, what: str, expected: Any, got: Any) -> Divergence:
        self.following = False
        self.divergences.append(Divergence(step, what, capture(expected), capture(got)))
        return self.divergences[-1]

    def same_reply(self, step: int, node: ModelNode, reply: Reply) -> bool:
        if reply_key(node.reply) == reply_key(reply):
            return True
        self.leave(step, "the model's reply", describe_reply(node.reply), describe_reply(reply))
        return False

    def compare_output(self, node: ToolNode, output: Event) -> None:
        if (recorded := node.output) is None:
            return
        same = canonical(recorded.output) == canonical(output.output)
        if same and recorded.is_error == output.is_error:
            return
        what = f"the {'error flag' if same else 'output'} of {shorten(output.tool, 60)}"
        values = (recorded.is_error, output.is_error) if same else (recorded.output, output.output)
        following = self.following
        self.leave(output.step, what, *values)
        # A search for drift plays the recorded model on, so that all of it is found.
        self.following = following and self.script.real_tools
