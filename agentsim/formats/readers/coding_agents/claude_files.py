"""Finding the files in which Claude Code keeps a session's sub-agents."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles

_PATTERN = "agent-*.jsonl"


class AgentFiles:
    def __init__(self, records: list[Node], run: RunBuilder, siblings: SiblingFiles) -> None:
        self._records, self._run, self._beside = records, run, siblings
        # A resumed session has the ids of those before it, and a copied file another name.
        names = [siblings.stem, *(record.tag("sessionId") for record in records)]
        self._sessions = dict.fromkeys(filter(None, names))

    @cached_property
    def _own(self) -> dict[str, str]:
        """The files in the session's own folders, by agent."""
        folders = (f"{session}/subagents" for session in self._sessions)
        return {_agent(name): name for f in folders for name in self._beside.names(f, _PATTERN)}

    def of_agent(self, agent_id: str) -> Node | None:
        return self._beside.open(self._own.get(agent_id, f"agent-{agent_id}.jsonl"), self._run)

    def of_workflow(self, run_id: str) -> Iterator[Node]:
        for session in self._sessions:
            for name in self._beside.names(f"{session}/subagents/workflows/{run_id}", _PATTERN):
                yield from filter(None, [self._beside.open(name, self._run)])

    def agent_with(self, call_id: str, prompt: str) -> str:
        """Return the agent that a call started, among those that no result names, or ""."""
        waiting = self._unnamed["call", call_id] or self._unnamed["prompt", prompt.strip()]
        return waiting.popleft() if waiting else ""

    @cached_property
    def _unnamed(self) -> defaultdict[tuple[str, str], deque[str]]:
        named = {
            record.holding(record.get("toolUseResult")).tag("agentId") for record in self._records
        }
        # Earlier versions put the files of all sessions side by side.
        shared = {_agent(name): name for name in self._beside.names(".", _PATTERN)}
        found = []
        for agent_id, name in (shared | self._own).items():
            first = self._beside.first_record(name)
            is_ours = agent_id in self._own or first.tag("sessionId") in self._sessions
            if is_ours and agent_id not in named:
                about = self._beside.first_record(name.removesuffix(".jsonl") + ".meta.json")
                call_id = about.tag("toolUseId")
                key = ("call", call_id) if call_id else ("prompt", _prompt(first))
                found.append((first.tag("timestamp"), agent_id, key))
        waiting: defaultdict[tuple[str, str], deque[str]] = defaultdict(deque)
        for _, agent_id, key in sorted(found):
            waiting[key].append(agent_id)
        return waiting

    def count_unopened(self) -> int:
        return sum(len(self._beside.names(f"{s}/subagents", _PATTERN)) for s in self._sessions)


def _agent(name: str) -> str:
    return name.rpartition("/")[2].removeprefix("agent-").removesuffix(".jsonl")


def _prompt(record: Node) -> str:
    message = record.holding(record.get("message"))
    blocks = message.holding(message.get("content")).listing()
    return (message.tag("content") or "\n".join(block.tag("text") for block in blocks)).strip()
