"""What a reply amounts to: the recorded mistake again, a right reply, or neither."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from agentsim.errors import UsageError, describe
from agentsim.experiments.blaming.questions import Answer
from agentsim.experiments.judging import yes_or_no
from agentsim.log.names import name_of, names_tool, suggest
from agentsim.log.replies import Reply, ToolCall
from agentsim.log.tree import ModelNode, Tree, describe_call, reply_key
from agentsim.log.values import canonical, parse_arguments, shorten

Outcome = Literal["same", "right", "other"]
Right = Callable[[Reply], Any]

_WORD = re.compile(r"\w+")
_LEEWAY = 0.5


class Mistake(NamedTuple):
    """A logged reply, and those of its calls that are in question."""

    step: int
    reply: Reply
    calls: Sequence[ToolCall]


def mistake_at(tree: Tree, step: Any) -> Mistake:
    """`step` is a model call, a tool call that one asked for, or a tool."""
    number = getattr(step, "step", step)
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        number = _first_call_of(tree, step)
    if (model := tree.models.get(number)) is not None:
        return _whole(model)
    if (tool := tree.tools.get(number)) is None:
        steps = ", ".join(map(str, sorted(tree.models)[:20])) or "none"
        raise UsageError(f"Step {number} is no call of this run. Its model calls: {steps}.")
    if (model := tree.models.get(tool.request.model_step or 0)) is None:
        raise UsageError(
            f"No model asked for the call of {tool.call.name!r} at step {number}: the program made "
            "it itself."
        )
    return _whole(model)._replace(calls=[tool.call])


def _whole(model: ModelNode) -> Mistake:
    return Mistake(model.step, model.reply, model.reply.calls)


def _first_call_of(tree: Tree, tool: Any) -> int:
    if tool is None or isinstance(tool, bool | float | list | tuple | dict):
        raise UsageError(f"step is a step of the timeline or a tool, not {tool!r:.60}.")
    name, calls = name_of(tool), [node.request for node in tree.tools.values()]
    if steps := [call.step for call in calls if names_tool(name, call.agent, call.tool)]:
        return min(steps)
    hint = f" {suggest(name, [call.tool or '' for call in calls])}" if calls else ""
    raise UsageError(f"This run has no call of {name!r}.{hint}")


class Judge:
    def __init__(self, mistake: Mistake, right: Right | None) -> None:
        self.mistake, self._right = mistake, right
        self.is_the_users = right is not None
        self._verdicts: dict[str, bool] = {}
        """`right` may be a model itself, so it is asked once about each reply."""
        if right is None and not mistake.calls:
            raise UsageError(
                f"The reply of step {mistake.step} is in words, and calls no tool. Give right=, a "
                "function that says whether a Reply is a good one."
            )
        if right is not None and not callable(right):
            raise UsageError(f"right is a function of a Reply, not {right!r:.60}.")
        if right is not None and self._is_right(mistake.reply):
            raise UsageError(
                f"right= says that the reply of step {mistake.step} is a good one, so there is "
                "nothing to explain."
            )
        self._wrong_tools = {tools_in(mistake.reply)}
        self._least_likeness = 0.0
        """A wrong reply in words that is less like the recorded one is another mistake."""
        self._free_arguments: set[tuple[str, str]] = set()
        """Arguments that the model words anew each time, and that so are no part of its action."""

    def learn_from(self, answers: Sequence[Answer]) -> None:
        """Note how the mistake varies in the answers to the whole request."""
        replies = [answer for answer in answers if isinstance(answer, Reply)]
        if self._right is not None:
            wrong = [reply for reply in replies if not self._is_right(reply)]
            self._wrong_tools |= set(map(tools_in, wrong))
            said = (self._likeness(reply) for reply in wrong if not reply.calls)
            self._least_likeness = _LEEWAY * min(said, default=1)
            return
        self._free_arguments = set()
        for call in self.mistake.calls:
            alike = [_arguments(c) for reply in replies for c in reply.calls if c.name == call.name]
            for name in {name for each in (_arguments(call), *alike) for name in each}:
                values = [each.get(name) for each in (_arguments(call), *alike)]
                # Where most values are new ones, there is no choice between a few.
                if len(alike) > 2 and len(set(values)) > max(2, len(values) / 2):
                    self._free_arguments.add((call.name, name))

    def outcome_of(self, answer: Answer) -> Outcome:
        if not isinstance(answer, Reply):
            return "other"
        if self._right is None:
            made = set(map(self._action, answer.calls))
            return "same" if made >= set(map(self._action, self.mistake.calls)) else "right"
        if self._is_right(answer):
            return "right"
        tools, in_question = tools_in(answer), {call.name for call in self.mistake.calls}
        if not (tools or in_question) and self._likeness(answer) < self._least_likeness:
            return "other"
        return "same" if tools in self._wrong_tools or tools & in_question else "other"

    def _likeness(self, reply: Reply) -> float:
        ours, theirs = (
            _WORD.findall((r.text or "").lower())[:200] for r in (reply, self.mistake.reply)
        )
        return SequenceMatcher(None, ours, theirs, autojunk=False).ratio()

    def _is_right(self, reply: Reply) -> bool:
        assert self._right is not None
        calls = [ToolCall(c.name, parse_arguments(c.arguments), c.id) for c in reply.calls]
        if (key := reply_key(reply)) not in self._verdicts:
            given = dataclasses.replace(reply, calls=calls)
            self._verdicts[key] = yes_or_no("right", self._right, given)
        return self._verdicts[key]

    def _action(self, call: ToolCall) -> str:
        arguments = _arguments(call).items()
        kept = {name: v for name, v in arguments if (call.name, name) not in self._free_arguments}
        return canonical([call.name, kept])


def _arguments(call: ToolCall) -> dict[str, str]:
    given = parse_arguments(call.arguments)
    return {k: canonical(v) for k, v in given.items()} if isinstance(given, dict) else {"": given}


def tools_in(answer: Answer) -> frozenset[str]:
    return (
        frozenset(call.name for call in answer.calls) if isinstance(answer, Reply) else frozenset()
    )


def in_words(answer: Answer) -> str:
    """Say what the model does, as in "it calls wipe()"."""
    if not isinstance(answer, Reply):
        return f"fails with {shorten(describe(answer), 160).rstrip('.')}"
    calls = (describe_call(c.name, parse_arguments(c.arguments), 80) for c in answer.calls)
    if answer.calls:
        return f"calls {', '.join(calls)}"
    return f'says "{shorten(answer.text, 160)}"' if answer.text else "says nothing"


def commonest(answers: Sequence[Answer]) -> Answer:
    """Return the commonest of those that call the commonest tools."""
    ((tools, _),) = Counter(map(tools_in, answers)).most_common(1)
    alike = [answer for answer in answers if tools_in(answer) == tools]
    ((words, _),) = Counter(map(in_words, alike)).most_common(1)
    return next(answer for answer in alike if in_words(answer) == words)
