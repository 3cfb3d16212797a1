"""Google ADK eval sets and their results: one run for each case."""

from collections import defaultdict, deque
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.frameworks import adk

NAME = "adk_eval"
_CASES = ("eval_cases", "evalCases", "eval_case_results", "evalCaseResults")
_SCORED = ("eval_metric_result_per_invocation", "evalMetricResultPerInvocation")
_TURNS = ("conversation", "data", *_SCORED)
_SESSION = ("session_details", "sessionDetails")


def recognises(node: Node) -> bool:
    return _is_case(node) or any(map(_is_case, node.holding(node.fields()).listing(*_CASES)))


def _is_case(node: Node) -> bool:
    return any(map(node.has, _SCORED)) or any(
        turn.has("user_content") or turn.has("userContent") or turn.has("expected_tool_use")
        for turn in node.listing(*_TURNS)
    )


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    about = {k: v for k, v in node.fields().items() if not isinstance(v, dict | list)}
    for case in [node] if _is_case(node) else node.listing(*_CASES):
        fields = about | case.fields(*_TURNS, *_SESSION)
        session = case.holding(case.fields()).first(*_SESSION)
        if adk.recognises(session):  # It has the agents' names and the times as well.
            run = next(adk.read(session, siblings))
            run.metadata |= fields
            run.pass_over(*map(case.get, _TURNS))
        else:
            run = RunBuilder(case, fields)
            for turn in case.listing(*_TURNS):
                if turn.has("query"):
                    _add_early_turn(turn, run)
                else:
                    _add_invocation(turn.either("actual_invocation") or turn, run)
        yield run


def _add_invocation(turn: Node, run: RunBuilder) -> None:
    asked = adk.parse_content(turn.either("user_content"), run)
    asked.role, asked.time = "user", run.time(turn.either("creation_timestamp"))
    run.add(asked, turn)
    between, agent = turn.either("intermediate_data"), ""
    for event in between.either("invocation_events"):
        adk.add_event(event, event, run)
        agent = event["author"].text()
    _add_tool_uses(between, run)
    for pair in between.either("intermediate_responses"):
        if len(items := list(pair)) != 2:
            raise pair.expected("an author and parts")
        _add_reply(pair.holding({"parts": items[1].value}), items[0].text(), run)
    _add_reply(turn.either("final_response"), "" if agent == "user" else agent, run)


def _add_tool_uses(between: Node, run: RunBuilder) -> None:
    """Pair the list of calls with that of outputs. Each call becomes a reply of its own."""
    waiting: defaultdict[tuple[str, str], deque[Node]] = defaultdict(deque)
    for answer in between.either("tool_responses"):
        waiting[answer["id"].text(), answer["name"].text()].append(answer)
    for use in between.either("tool_uses"):
        call = DraftCall(use["name"].name(), use.get("args"), use["id"].text())
        run.add(DraftMessage("assistant", calls=[call]), use)
        if answers := waiting[call.id, call.name] or waiting["", call.name]:
            run.answer(DraftResult(answers.popleft().get("response"), call=call))
    for answer in (answer for answers in waiting.values() for answer in answers):
        run.answer(
            DraftResult(answer.get("response"), answer["id"].text(), answer.tag("name")), answer
        )


def _add_reply(content: Node, agent: str, run: RunBuilder) -> None:
    reply = adk.parse_content(content, run)
    reply.role, reply.agent = "assistant", agent
    if reply.text or reply.calls or reply.results:
        run.add(reply, content)


def _add_early_turn(turn: Node, run: RunBuilder) -> None:
    run.add(DraftMessage("user", [turn["query"].text()]))
    for use in turn["expected_tool_use"]:
        call = DraftCall(use["tool_name"].name(), use.get("tool_input"))
        run.add(DraftMessage("assistant", calls=[call]), use)
        if use.has("mock_tool_output"):
            run.answer(DraftResult(use.get("mock_tool_output"), call=call))
    for said in turn["expected_intermediate_agent_responses"]:
        run.add(DraftMessage("assistant", [said["text"].text()], agent=said["author"].text()))
    if turn["reference"]:
        run.add(DraftMessage("assistant", [turn["reference"].text()]))
