"""Claude Code session logs, and its stream-json output. Side chains become sub-agents.

A sub-agent is in `agent-*.jsonl`, beside the session or under `<session>/subagents/`. The call's
result names the file. For a call that failed or is still running, the file is matched by its
`.meta.json` or its first prompt. With no file, the session's progress records stand in.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import anthropic
from agentsim.formats.readers.coding_agents.claude_files import AgentFiles
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import texts_of
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage
from agentsim.formats.readers.common.siblings import SiblingFiles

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


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run, records = RunBuilder(node), _records(node)
    has_main_chain = any(_is_message(r) and not r["isSidechain"] for r in records)
    session = _SessionReader(run, AgentFiles(records, run, siblings), has_main_chain)
    session.add_all(records)
    session.finish()
    yield run


def _parse(record: Node, run: RunBuilder) -> DraftMessage | None:
    said = record.holding(record.get("message"))
    if record.tag() in ("user", "assistant") and (said.has("role") or said.has("content")):
        fields = {"role": record.tag()} | said.fields()
        return anthropic.parse_message(record["message"].holding(fields), run)
    if (queued := record["attachment"]).tag() == "queued_command":  # sent during a turn
        is_typed = queued.tag("commandMode") in ("", "prompt") and not queued["isMeta"]
        is_typed &= queued["origin"].tag("kind") in ("", "human")
        return DraftMessage("user" if is_typed else "system", texts_of(queued["prompt"], run))
    if record.tag() == "result" and (record["is_error"] or "error" in record.tag("subtype")):
        return DraftMessage("error", [record.tag("result") or record.tag("subtype")])
    return None


class _SessionReader:
    def __init__(self, run: RunBuilder, files: AgentFiles, has_main_chain: bool) -> None:
        self._run, self._files, self._has_main_chain = run, files, has_main_chain
        self._seen: set[str] = set()
        self._replies: dict[tuple[DraftCall | None, str], DraftMessage] = {}
        self._calls: dict[str, DraftCall] = {}
        self._asked: set[tuple[tuple[DraftCall | None, str], str]] = set()
        # The call that started a side chain, by the ids of its records and of its agent.
        self._starters: dict[str, DraftCall | None] = {}
        self._by_prompt: defaultdict[str, deque[DraftCall]] = defaultdict(deque)
        self._unclaimed: OrderedDict[DraftCall, None] = OrderedDict()
        # The calls whose sub-agent has been seen, and those for which it came from a file.
        self._filled: set[DraftCall] = set()
        self._from_files: set[DraftCall] = set()

    def add_all(self, records: list[Node], inside: DraftCall | None = None) -> None:
        for record in records:
            uuid = record["uuid"].text()
            if uuid in self._seen:  # A resumed session writes its history again.
                self._run.skip("repeated records")
                self._run.pass_over(record.value)
                continue
            if uuid:
                self._seen.add(uuid)
            for key in _ABOUT_THE_RUN:
                if record[key]:
                    self._run.metadata.setdefault(key, record.get(key))
            if record.get("data", "type") == "agent_progress":
                self._add_progress(record)
            else:
                self._add(record, inside)

    def _add(self, record: Node, inside: DraftCall | None) -> None:
        run = self._run
        message = _parse(record, run)
        parent = inside or self._calls.get(record["parent_tool_use_id"].text())
        is_stray = False
        if parent is None and record["isSidechain"] and self._has_main_chain:
            parent = self._starter(record, message)
            is_stray = parent is None
        # A result is written a second time, for the screen.
        run.pass_over(record.get("toolUseResult"), record.get("tool_use_result"))
        if not record.has("message"):
            run.pass_over(record.value)
        if message is None:
            run.skip(f"{record.tag()[:40] or 'other'} records")
            return
        message.parent, message.time = parent, run.time(record["timestamp"])
        if parent is not None:
            self._filled.add(parent)
        if parent is not None or is_stray:
            kind = record.holding(parent and parent.arguments).tag("subagent_type")
            message.agent = kind or _SUB_AGENT
        if record["isApiErrorMessage"] and not message.calls:
            message.role = "error"
        elif message.role == "user" and (
            is_stray or record["isMeta"] or record["isCompactSummary"]
        ):
            message.role = "system"
        self._add_own_files(record, message)
        self._add_message(message, record)

    def _add_message(self, message: DraftMessage, record: Node) -> None:
        # Each block of a reply is a record of its own, with the reply's id.
        key = message.parent, record["message"].tag("id")
        if message.role == "assistant" and key in self._replies:
            fresh = [call for call in message.calls if (key, call.id) not in self._asked]
            self._run.skip("repeated records", len(message.calls) - len(fresh))
            message.calls = fresh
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
                self._asked.add((key, call.id))
            asked = record.holding(call.arguments)
            if prompt := asked.tag("prompt"):
                self._by_prompt[prompt.strip()].append(call)
                if call.name in ("Task", "Agent") or asked.has("subagent_type"):
                    self._unclaimed[call] = None

    def _starter(self, record: Node, message: DraftMessage | None) -> DraftCall | None:
        """Return the tool call that a side chain's record belongs to."""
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

    def _claim(self, prompt: str) -> DraftCall | None:
        """Return the call whose prompt opens a side chain, or else the latest unanswered call."""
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

    def _add_own_files(self, record: Node, message: DraftMessage) -> None:
        """Add the sub-agent files that a call's result names, as newer versions write them."""
        outcome = record["toolUseResult"]
        call = self._run.unanswered(message.results[0].id) if message.results else None
        if call is None or call in self._filled:
            return
        if agent_id := outcome.tag("agentId"):
            if agent_id not in self._starters and not self._add_file_of(agent_id, call):
                self._run.lose("sub-agents whose file is missing", record)
        elif run_id := outcome.tag("runId"):
            for file in self._files.of_workflow(run_id):
                self.add_all(_records(file), call)
        elif call in self._unclaimed:  # A call that failed or was interrupted names no file.
            self._add_file_by_prompt(call)

    def _add_file_of(self, agent_id: str, call: DraftCall) -> bool:
        if (file := self._files.of_agent(agent_id)) is not None:
            self._starters[agent_id] = call
            self._from_files.add(call)
            self._filled.add(call)
            self.add_all(_records(file), call)
        return file is not None

    def _add_file_by_prompt(self, call: DraftCall) -> None:
        prompt = self._run.place.holding(call.arguments).tag("prompt")
        if agent_id := self._files.agent_with(call.id, prompt):
            self._add_file_of(agent_id, call)

    def _add_progress(self, record: Node) -> None:
        """Add a sub-agent's record that was copied into the session, unless its file exists."""
        call, data = self._calls.get(record["parentToolUseID"].text()), record["data"]
        if call is not None and call not in self._filled:
            self._add_file_of(data.tag("agentId"), call)
        if call is None or call in self._from_files or not _is_message(data["message"]):
            self._run.skip("progress records")
            self._run.pass_over(record.value)
        else:
            self.add_all([data["message"]], call)

    def finish(self) -> None:
        """Add the sub-agents that were still running: each has a file that no result names."""
        while self._unclaimed:
            call = next(iter(self._unclaimed))
            del self._unclaimed[call]
            if call not in self._filled and not call.answered:
                self._add_file_by_prompt(call)
        self._run.skip("sub-agent files that no call started", self._files.count_unopened())
