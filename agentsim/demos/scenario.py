"""A demo agent with what it takes to explore it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentsim.agents.agent import Agent


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """`agent()` makes the agent, `message` opens the conversation, and `mocks` go to `sim.cell`.

    `summary` says what happens with the real tools, and `hint` what to try next. Each of `mocks`
    is a `one_of`, whose first option starts switched on. `success` and `models` go to `sim.cell`
    too. With `seed`, an agent that takes chances fails. With `hint_is_a_fix`, the hint is a change
    that cures the failure, and the playground leads to it through the experiments. It offers to
    add `suggestion` to the instructions with one click.
    """

    title: str
    summary: str
    hint: str
    agent: Callable[[], Agent]
    message: str
    mocks: Mapping[str, Any]
    success: Callable[[Any], bool] | None = None
    models: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    hint_is_a_fix: bool = False
    suggestion: str = ""
