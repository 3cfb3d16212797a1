"""Claude Code session logs, and its stream-json output. Side chains become sub-agents."""

from collections import defaultdict, deque
from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message
from agentsim.formats.nodes import Node
from agentsim.formats.readers import anthropic
from agentsim.formats.sources import Beside

NAME = "claude_code"
_SUB_AGENT = "sub-agent"
_ABOUT_THE_RUN = (
    *("sessionId", "session_id", "cwd", "version", "gitBranch", "summary", "customTitle"),
    *("total_cost_usd", "num_turns"),
)


def recognises(node: Node) -> bool:
    return any(map(_is_message, _records(node)))


def _records(node: Node) -> list[Node]:
    return list(node) if isinstance(node.value, list) else [node]


def _is_message(record: Node) -> bool:
    return record.tag() in ("user", "assistant") and record.get("message", "role") is not None


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    run, records = RunBuilder(node), _records(node)
    has_main_chain = any(_is_message(r) and not r["isSidechain"] for r in records)
    _Session(run, beside, has_main_chain).add_all(records)
    yield run


class _Session:
    def __init__(self, run: RunBuilder, beside: Beside, has_main_chain: bool) -> None:
        self._run, self._beside, self._has_main_chain = run, beside, has_main_chain
        self._seen: set[str] = set()
        self._replies: dict[tuple[Call | None, str], Message] = {}
        self._calls: dict[str, Call] = {}
        # The call that started a side chain, by the ids of its records and of its agent.
        self._starters: dict[str, Call | None] = {}
        self._by_prompt: defaultdict[str, deque[Call]] = defaultdict(deque)
        self._unclaimed: dict[Call, None] = {}

    def add_all(self, records: list[Node], inside: Call | None = None) -> None:
        for record in records:
            uuid = record["uuid"].text()
            if uuid in self._seen:  # A resumed session writes its history again.
                self._run.skip("repeated records")
                continue
            if uuid:
                self._seen.add(uuid)
            for key in _ABOUT_THE_RUN:
                if record[key]:
                    self._run.metadata.setdefault(key, record.get(key))
            self._add(record, inside)

    def _add(self, record: Node, inside: Call | None) -> None:
        run = self._run
        message = anthropic.parse_message(record["message"], run) if _is_message(record) else None
        parent = inside or self._calls.get(record["parent_tool_use_id"].text())
        is_stray = False
        if parent is None and record["isSidechain"] and self._has_main_chain:
            parent = self._starter(record, message)
            is_stray = parent is None
        if message is None:
            run.skip(f"{record.tag()[:40] or 'other'} records")
            return
        message.parent, message.time = parent, run.time(record["timestamp"])
        if parent is not None or is_stray:
            kind = record.holding(parent and parent.arguments).tag("subagent_type")
            message.agent = kind or _SUB_AGENT
        if record["isApiErrorMessage"] and not message.calls:
            message.role = "error"
        elif message.role == "user" and (
            is_stray or record["isMeta"] or record["isCompactSummary"]
        ):
            message.role = "system"
        self._add_agent_file(record, message)
        self._add_message(message, record)

    def _add_message(self, message: Message, record: Node) -> None:
        # Each block of a reply is a record of its own, with the reply's id.
        key = message.parent, record["message"]["id"].text()
        if message.role == "assistant" and key in self._replies:
            self._run.extend(self._replies[key], message, record)
        else:
            self._run.add(message, record)
            if message.role == "assistant" and key[1]:
                self._replies[key] = message
                if model := record["message"].tag("model"):
                    self._run.metadata.setdefault("model", model)
        for call in message.calls:
            if call.id:
                self._calls[call.id] = call
            asked = record.holding(call.arguments)
            if prompt := asked.tag("prompt"):
                self._by_prompt[prompt.strip()].append(call)
                if call.name in ("Task", "Agent") or asked.has("subagent_type"):
                    self._unclaimed[call] = None

    def _starter(self, record: Node, message: Message | None) -> Call | None:
        """The tool call that a side chain's record belongs to."""
        links = filter(None, [record["parentUuid"].text(), record["agentId"].text()])
        link = next((link for link in links if link in self._starters), None)
        if link is not None:
            starter = self._starters[link]
        elif message is None:
            return None
        else:
            starter = self._claim(message.text.strip())
        for key in filter(None, [record["uuid"].text(), record["agentId"].text()]):
            self._starters[key] = starter
        return starter

    def _claim(self, prompt: str) -> Call | None:
        """A chain opens with its call's prompt. Failing that, it is the latest open call's."""
        waiting = self._by_prompt[prompt]
        while waiting and waiting[0].answered and len(waiting) > 1:
            waiting.popleft()
        if waiting:
            self._unclaimed.pop(waiting[0], None)
            return waiting.popleft()
        while self._unclaimed:
            if not (call := self._unclaimed.popitem()[0]).answered:
                return call
        return None

    def _add_agent_file(self, record: Node, message: Message) -> None:
        """Newer versions give each sub-agent a file, and name it in the call's result."""
        agent_id = record["toolUseResult"].tag("agentId")
        if not agent_id or not message.results or agent_id in self._starters:
            return
        call, name = self._run.unanswered(message.results[0].id), f"agent-{agent_id}.jsonl"
        folder = f"{record.tag('sessionId') or self._beside.stem}/subagents"
        file = self._beside.open(f"{folder}/{name}") or self._beside.open(name)
        if call is None or file is None:
            self._run.lose("sub-agents whose file is missing", record)
        else:
            self._starters[agent_id] = call
            self.add_all(_records(file), call)
