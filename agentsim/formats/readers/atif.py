"""ATIF, the Agent Trajectory Interchange Format, versions 1.x."""

from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message, Result
from agentsim.formats.nodes import Node
from agentsim.formats.readers.content import output_of, read_usage, role_of, texts_of
from agentsim.formats.sources import Beside
from agentsim.log.values import as_text

NAME = "atif"


def recognises(node: Node) -> bool:
    return node.has("steps") and (
        node.tag("schema_version").upper().startswith("ATIF")
        or any(step.has("step_id", "source") for step in node["steps"].listing())
    )


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("steps", "subagent_trajectories"))
    _Trajectory(node, run, beside).add_steps()
    yield run


class _Trajectory:
    def __init__(
        self, node: Node, run: RunBuilder, beside: Beside, parent: Call | None = None
    ) -> None:
        self._node, self._run, self._beside, self._parent = node, run, beside, parent
        self._embedded = {sub["trajectory_id"].text(): sub for sub in node["subagent_trajectories"]}

    def add_steps(self) -> None:
        for step in self._node["steps"]:
            if message := self._parse(step):
                self._run.add(message, step)
                self._observe(step["observation"]["results"], message)
        self._run.skip("sub-agents that no call started", len(self._embedded))

    def _parse(self, step: Node) -> Message | None:
        run = self._run
        if (role := role_of(step["source"].text())) is None:
            run.lose(f"steps from {step['source'].text()!r}", step)
            return None
        message = Message(
            role,
            texts_of(step["message"], run),
            [
                Call(
                    call["function_name"].name(), call.get("arguments"), call["tool_call_id"].text()
                )
                for call in step["tool_calls"]
            ],
            agent=self._node["agent"]["name"].text(),
            parent=self._parent,
            time=run.time(step["timestamp"]),
        )
        read_usage(step["metrics"], message, run)
        run.skip("reasoning", bool(step["reasoning_content"]))
        return message

    def _observe(self, results: Node, message: Message) -> None:
        named = {result["source_call_id"].text() for result in results}
        unnamed = [call for call in message.calls if not call.id or call.id not in named]
        # One result for a batch, such as the screen after several commands, is the last one's.
        count = sum(not result["source_call_id"].text() for result in results)
        in_order = iter(unnamed[-count:])
        for result in results:
            call_id = result["source_call_id"].text()
            call = self._run.unanswered(call_id) if call_id else next(in_order, None)
            for reference in result["subagent_trajectory_ref"]:
                self._add_sub_agent(reference, call)
            output = output_of(result["content"], self._run)
            if call is not None or call_id:
                self._run.answer(Result(output, call_id, call=call), result)
            elif output is not None:
                self._run.add(Message("system", [as_text(output)], parent=self._parent))

    def _add_sub_agent(self, reference: Node, call: Call | None) -> None:
        if call is None:
            self._run.skip("sub-agents that no call started", not reference["trajectory_id"])
            return
        found = self._embedded.pop(reference["trajectory_id"].text(), None)
        if found := found or self._beside.open(reference["trajectory_path"].text()):
            _Trajectory(found, self._run, self._beside, call).add_steps()
        else:
            self._run.lose("sub-agents whose file is missing", reference)
