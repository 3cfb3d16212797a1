"""ATIF, the Agent Trajectory Interchange Format, versions 1.x.

One result for a batch goes to its last call, and several results for one call are joined. A
sub-agent is embedded, or at `trajectory_path`, or beside the trajectory under that path's last
part. Calls that were copied from the caller are left out. A file that no call started, such as a
summariser's or a continuation's, is a run of its own.
"""

from collections import Counter
from collections.abc import Iterator

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.native import MAX_AGENT_DEPTH
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    output_of,
    read_usage,
    role_of,
    texts_of,
    thoughts_in,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.log.values import as_text

NAME = "atif"


def recognises(node: Node) -> bool:
    return node.has("steps") and (
        node.tag("schema_version").upper().startswith("ATIF")
        or any(step.has("step_id", "source") for step in node["steps"].listing())
    )


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("steps", "subagent_trajectories"))
    _TrajectoryReader(node, run, siblings).add_steps()
    run.skip("continuations in another file", bool(node["continued_trajectory_ref"]))
    yield run


class _TrajectoryReader:
    def __init__(
        self,
        node: Node,
        run: RunBuilder,
        siblings: SiblingFiles,
        parent: DraftCall | None = None,
        level: int = 0,
    ) -> None:
        self._node, self._run, self._beside, self._parent = node, run, siblings, parent
        self._level, self._prompt = level, prompt_in(node["agent"])
        self._embedded: dict[str | int, Node] = {}
        for position, sub in enumerate(node["subagent_trajectories"]):
            key = _key(sub)
            self._embedded[key if key and key not in self._embedded else position] = sub

    def add_steps(self) -> None:
        for step in self._node["steps"]:
            if self._level and step["is_copied_context"] and step["tool_calls"]:
                self._run.skip("steps copied to a sub-agent")  # They are the caller's own calls.
                self._run.pass_over(step.value)
            elif message := self._parse(step):
                self._run.add(message, step)
                self._observe(step["observation"]["results"], message)
        for unreferenced in self._embedded.values():
            self._add_sub_agent(unreferenced, None)

    def _parse(self, step: Node) -> DraftMessage | None:
        run = self._run
        if (role := role_of(step["source"].text())) is None:
            run.lose(f"steps from {step['source'].text()!r}", step)
            return None
        if role == "user" and self._level and self._parent is None:
            role = "system"  # A sub-agent's prompt starts no turn.
        message = DraftMessage(
            role,
            texts_of(step["message"], run),
            [
                DraftCall(
                    call["function_name"].name(), call.get("arguments"), call["tool_call_id"].text()
                )
                for call in step["tool_calls"]
            ],
            agent=self._node["agent"]["name"].text(),
            parent=self._parent,
            time=run.time(step["timestamp"]),
        )
        read_usage(step["metrics"], message, run)
        message.texts += thoughts_in(step["reasoning_content"], run)
        message.model = step.tag("model_name") or self._node["agent"].tag("model_name") or None
        message.prompt = self._prompt
        return message

    def _observe(self, results: Node, message: DraftMessage) -> None:
        named = {result["source_call_id"].text() for result in results}
        unnamed = [call for call in message.calls if not call.id or call.id not in named]
        # One result for a batch, such as the screen after several commands, is the last one's.
        count = sum(not result["source_call_id"].text() for result in results)
        in_order = iter(unnamed[-count:])
        asked = Counter(call.id for call in message.calls)
        for group in _by_call(results, asked):
            call_id = group[0]["source_call_id"].text()
            call = self._run.unanswered(call_id) if call_id else next(in_order, None)
            for reference in (each for r in group for each in r["subagent_trajectory_ref"]):
                self._add_referenced(reference, call)
            pieces = [output_of(result["content"], self._run) for result in group]
            pieces = [piece for piece in pieces if piece is not None]
            output = "\n".join(map(as_text, pieces)) if pieces[1:] else next(iter(pieces), None)
            failed = any(result.get("extra", "is_error") is True for result in group) or None
            if call is not None or call_id:
                self._run.answer(DraftResult(output, call_id, is_error=failed, call=call), group[0])
            elif output is not None:
                self._run.add(DraftMessage("system", [as_text(output)], parent=self._parent))

    def _add_referenced(self, reference: Node, call: DraftCall | None) -> None:
        found = self._embedded.pop(_key(reference), None)
        if found is None and call is None:  # Such as a summariser: its file loads as a run too.
            self._run.skip("sub-agents that no call started")
            return
        path = reference["trajectory_path"].text()
        # A path is often one in the container where the agent ran.
        for relative in path, path.rpartition("/")[2]:
            found = self._beside.open(relative, self._run) if found is None else found
        if found is None:
            self._run.lose("sub-agents whose file is missing", reference)
        elif recognises(found):
            self._add_sub_agent(found, call)
        elif found:
            self._run.lose("sub-agents that are not in ATIF", reference)

    def _add_sub_agent(self, node: Node, call: DraftCall | None) -> None:
        if self._level >= MAX_AGENT_DEPTH:
            raise FormatError(
                f"{node.place}: sub-agents nest deeper than the limit of {MAX_AGENT_DEPTH}."
            )
        _TrajectoryReader(
            node, self._run, self._beside, call or self._parent, self._level + 1
        ).add_steps()


def _key(node: Node) -> str:
    return node.first("trajectory_id", "session_id").text()


def _by_call(results: Node, asked: Counter[str]) -> list[list[Node]]:
    """Group results by the call that they name. An id that two calls used is not grouped."""
    groups: dict[str | int, list[Node]] = {}
    for position, result in enumerate(results):
        call_id = result["source_call_id"].text()
        key = call_id if call_id and asked[call_id] < 2 else position
        groups.setdefault(key, []).append(result)
    return list(groups.values())
