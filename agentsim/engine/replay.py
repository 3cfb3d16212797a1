"""Following a recording, and saying where a run leaves it."""

from dataclasses import dataclass
from typing import Any, final

from agentsim.engine.playback import Playback
from agentsim.engine.script import Script
from agentsim.log.drift import Drift, drift
from agentsim.log.events import Event
from agentsim.log.failures import reads_as_error
from agentsim.log.replies import Reply
from agentsim.log.tree import ModelNode, ToolNode, describe_reply, reply_key
from agentsim.log.values import capture, shorten


@dataclass(frozen=True)
class Divergence:
    """A place where a replay differs from its recording."""

    step: int
    what: str
    expected: Any
    got: Any

    @property
    def path(self) -> str:
        """Of the first field that differs, as in `.flights[0].price`; empty for a whole value."""
        return self._drift.path

    @property
    def _drift(self) -> Drift:
        return drift(self.expected, self.got) or Drift("", self.expected, self.got)

    def __str__(self) -> str:
        path, expected, got = self._drift
        return (
            f"At step {self.step}, {self.what} differs from the recording"
            f"{path and ' at ' + shorten(path, 200)}. "
            f"Expected: {shorten(expected, 300)}. Got: {shorten(got, 300)}."
        )


@final
@dataclass(frozen=True)
class ReplayOptions:
    """A recording, and how to replay it. Forks share one."""

    script: Script
    live: bool
    """Whether a model can carry on where the recording does not."""
    has_agent: bool = False
    """Whether a real agent's loop asks for the calls, and not the recording itself."""
    real_tools: bool = False
    renamed: tuple[str, str] | None = None
    """The live agent's name, and the name that the recording has for it."""
    hidden: frozenset[int] = frozenset()
    """The steps that have a placeholder for a secret."""


class Replay(Playback):
    """A playback of a whole recording, whose calls are stepped, and may be answered otherwise."""

    def __init__(self, options: ReplayOptions) -> None:
        super().__init__(options.script)
        self.options = options
        self.following = True
        self.more_turns = False
        self.divergences: list[Divergence] = []

    @property
    def stuck(self) -> bool:
        """A result has changed, and no model is there to react."""
        return not self.following and not self.options.live

    def recorded_name(self, agent: str) -> str:
        renamed = self.options.renamed
        return renamed[1] if renamed and renamed[0] == agent else agent

    def leave(self, step: int, what: str, expected: Any, got: Any) -> Divergence:
        self.following = False
        self.divergences.append(Divergence(step, what, capture(expected), capture(got)))
        return self.divergences[-1]

    def same_reply(self, step: int, node: ModelNode, reply: Reply) -> bool:
        if node.replied and reply_key(node.reply) == reply_key(reply):
            return True
        if node.replied or node.first.exception or self.more_turns:
            expected = describe_reply(node.reply) if node.replied else node.first.text or "none"
            self.leave(step, "the model's reply", expected, describe_reply(reply))
        return False

    def compare_failure(self, step: int, node: ModelNode, failure: str | None) -> None:
        self.settle(node)
        if node.replied:
            self.leave(step, "the model's reply", describe_reply(node.reply), failure)

    def compare_output(self, node: ToolNode, output: Event) -> None:
        if (recorded := node.output) is None:
            return
        same = drift(recorded.output, output.output) is None
        # One tool raises what another returns, and a log may flag either as an error.
        if same and (recorded.is_error == output.is_error or reads_as_error(output.output)):
            return
        what = f"the {'error flag' if same else 'output'} of {shorten(output.tool, 60)}"
        values = (recorded.is_error, output.is_error) if same else (recorded.output, output.output)
        following = self.following
        self.leave(output.step, what, *values)
        # A search for drift plays the recorded model on, so that all of it is found.
        self.following = following and self.options.real_tools
