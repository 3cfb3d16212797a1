"""SWE-agent `.traj` files, with function calling or with actions written as text."""

from collections import defaultdict, deque
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import output_of
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "swe_agent"


def recognises(node: Node) -> bool:
    if any(map(_is_own_message, node.listing("messages"))):
        return True
    return isinstance(node.value, dict) and (
        any(item.has("role", "agent") for item in node["history"].listing())
        or any(step.has("action", "observation") for step in node["trajectory"].listing())
        or (node.has("attempts") and any(a.has("trajectory") for a in node["attempts"].listing()))
    )


def _is_own_message(item: Node) -> bool:
    return item.has("role", "agent", "thought", "action")


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    if any(map(_is_own_message, history := node.listing("messages"))):  # the history alone
        run = RunBuilder(node, node.fields("messages"))
        _add_history(history, node.holding(None), run)
        yield run
        return
    # A run that was retried holds each attempt, and at the top a copy of the best.
    for attempt in node["attempts"] or [node]:
        run = RunBuilder(attempt, attempt.fields("history", "trajectory"))
        if status := attempt.get("info", "exit_status"):
            run.metadata["exit_status"] = status
        if attempt is not node:
            run.pass_over(*node.fields("attempts").values())
        if attempt["history"]:
            run.pass_over(attempt.get("trajectory"))
            _add_history(attempt["history"], attempt["trajectory"], run)
        else:
            _add_trajectory(attempt["trajectory"], run)
        yield run


def _add_history(history: Node, trajectory: Node, run: RunBuilder) -> None:
    steps: defaultdict[str, deque[Node]] = defaultdict(deque)
    for step in trajectory:
        steps[step["action"].text().strip()].append(step)
    step = nothing = history.holding(None)
    written: DraftCall | None = None
    for item in history:
        if item["is_demo"]:
            run.skip("demonstration messages")
            run.pass_over(item.value)
        elif item.tag("role") == "tool" or (written and item.tag("role") == "user"):
            ids = [call_id.text() for call_id in item["tool_call_ids"]]
            result = DraftResult(
                output_of(item["content"], run), ids[0] if ids else "", call=written
            )
            result.duration = run.seconds(step["execution_time"])
            run.answer(result, item)
            written = None
        elif message := openai_chat.parse_message(item, run):
            action = item["action"].text().strip()
            step = steps[action].popleft() if steps.get(action) else nothing
            written = _written_call(action) if action and not message.calls else None
            message.calls += filter(None, [written])
            message.agent = item["agent"].text()
            run.add(message, item)
    if written and step:  # The history stops short of the last observation.
        run.answer(_observation(step, written, run))


def _add_trajectory(steps: Node, run: RunBuilder) -> None:
    for step in steps:
        run.pass_over(step.get("messages"), step.get("query"))  # the history, as it was then
        action = step["action"].text().strip()
        calls = [_written_call(action)] if action else []
        run.add(DraftMessage("assistant", [step.first("thought", "response").text()], calls))
        for call in calls:
            run.answer(_observation(step, call, run))


def _written_call(action: str) -> DraftCall:
    return DraftCall(action.split(maxsplit=1)[0], {"command": action})


def _observation(step: Node, call: DraftCall, run: RunBuilder) -> DraftResult:
    return DraftResult(
        step.get("observation"), duration=run.seconds(step["execution_time"]), call=call
    )
