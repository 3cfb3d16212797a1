"""What a loop rule is given, and what it answers."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from agentsim.errors import UsageError
from agentsim.log.events import Level


@dataclass(slots=True, eq=False)
class SeenCall:
    """A tool call and its outcome so far. A rule must not change it: its values are the log's.

    - `step`, `turn`, `model_step`, `tool`, `arguments`: As in the timeline.
    - `key`: Equal for calls that the guard counts as the same.
    - `streak`: How many identical calls in a row end with this one.
    - `answered`, `output`, `failed`: Its outcome. A pending or blocked call is not answered.
      It has failed if its output is marked as an error, or reads as one.
    - `repeats`: The step of the last identical call in this turn, if that had the same output.
    - `reported`: Whether the guard or a rule has reported it.
    - `progressed`: With `allow_progress`, whether its result differs from the last identical
      call's in this turn.
    """

    step: int
    turn: int
    model_step: int | None
    tool: str
    arguments: Any
    key: tuple[str, str]
    streak: int
    answered: bool = False
    output: Any = None
    failed: bool = False
    repeats: int | None = None
    reported: bool = False
    progressed: bool = False


@dataclass(frozen=True)
class Finding:
    """A loop: a sentence that says why, and the steps of the calls in it.

    A rule gives those two, and perhaps `count`. The rest is filled in for `run.findings`.
    """

    text: str
    steps: Sequence[int]
    _: KW_ONLY
    count: int | None = None
    """How many times the thing happened; by default, the number of steps."""
    rule: str = ""
    level: Level = "notice"
    agent: str = ""
    tool: str = ""

    def __post_init__(self) -> None:
        steps = tuple(self.steps)
        if not isinstance(self.text, str) or set(map(type, steps)) != {int}:
            raise UsageError("A Finding takes a sentence, and the step of each call in the loop.")
        if self.count is not None and type(self.count) is not int:
            raise UsageError(f"A Finding's count must be a whole number, not {self.count!r}.")
        object.__setattr__(self, "steps", steps)


class Rule:
    """The base class of rules that detect loops. Override `on_call` or `on_output`.

    Many runs may share a rule, so it keeps no state. `recent` has the agent's latest calls over
    all turns, oldest first, `call` among them. With `enforce` the rule blocks as well as reports.

    An enforcing rule blocks calls at level `warn`, as the guard does. Once it has blocked
    `soft_warnings` calls in a turn, the next is an `abort`.

    `Cycle` blocks the call that it reports. A rule that learns from an output, as the other two
    do, blocks that tool's next call, so that the model is told, and then any call that repeats one
    in the loop. The block lifts when a call succeeds with something new, or the user speaks.

    A call that the guard reports gets no notice. Nor does a loop that involves an exempt tool, or
    a tool that it calls fewer times than that tool's own, higher threshold. A rule that raises
    gives a `UsageError` that names the rule and the step.
    """

    name = ""
    """What the timeline's `repeat_rule` says; by default, the name of the class."""
    enforce: bool = False

    def __init_subclass__(cls) -> None:
        cls.name = cls.name or cls.__name__

    def __init__(self, *, enforce: bool | None = None) -> None:
        if enforce is not None:
            self.enforce = enforce

    def on_call(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        """Asked when `call` is requested, before it runs."""
        return None

    def on_output(self, call: SeenCall, recent: Sequence[SeenCall]) -> Finding | None:
        """Asked when `call` has its output."""
        return None


WINDOW = 60
"""How many of an agent's calls the rules can see, which bounds their time and memory."""


def check_range(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
