"""What every reader writes to: it pairs outputs with calls, and counts what is left out."""

from collections import Counter, defaultdict, deque
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.native import MAX_AGENT_DEPTH
from agentsim.formats.readers.common.drafts import (
    DraftCall,
    DraftMessage,
    DraftPrompt,
    DraftResult,
    Numbering,
)
from agentsim.log.events import SYSTEM, USER
from agentsim.log.failures import reads_as_error
from agentsim.log.rebuilding import rebuilt_requests
from agentsim.log.requests import Log
from agentsim.log.tree import Tree
from agentsim.log.values import parse_arguments, parse_or_text, shorten, value_and_text

MAIN_AGENT = "agent"
_YEAR_5000 = 9.5e10
_MOST_TOKENS = 10**12


class RunBuilder:
    def __init__(self, place: Node, metadata: dict[str, Any] | None = None) -> None:
        self.place = place
        self.metadata = metadata or {}
        self.skipped: Counter[str] = Counter()
        self.losses: dict[str, str] = {}
        """The kinds in `skipped` that deserve a warning, each with where it was first seen."""
        self.is_wrapped = False
        """Whether it was found under a field of a record that no reader knows."""
        self.prompt: DraftPrompt | None = None
        """What the replies from now on were asked with, unless they have their own."""
        self.drafts: list[DraftMessage | DraftResult] = []
        # These four are for `losses`, which compares the run with its file.
        self.passed_over: list[Any] = []
        self.unread: list[Any] = []
        self.set_aside: list[DraftMessage | DraftResult] = []
        """What was parsed and is no event of this run, such as the history in a request."""
        self.further_sources: list[Node] = []
        """Data that was read and is not plain to see in the file, such as a packed body."""
        self._by_id: defaultdict[str, list[DraftCall]] = defaultdict(list)
        self._answered_ids: set[str] = set()
        self._by_name: defaultdict[str, list[DraftCall]] = defaultdict(list)
        self._batch: defaultdict[str | None, deque[DraftCall]] = defaultdict(deque)

    def skip(self, what: str, count: int = 1) -> None:
        """Count something that the format has and the log has no place for."""
        if count:
            self.skipped[what] += count

    def pass_over(self, *values: Any) -> None:
        """Leave these very values of the file out on purpose, with any text or calls in them."""
        self.passed_over += values

    def lose(self, what: str, where: Node | None = None) -> None:
        """Count and warn of what could not be read. If it has content, the file is refused."""
        if where is not None:
            self.unread.append(where.value)
        what = shorten(what)
        self.skip(what)
        if what not in self.losses:
            self.losses[what] = (self.place if where is None else where).place

    def add(self, message: DraftMessage, where: Node | None = None) -> DraftMessage:
        """Add a message, and the outputs that it carries: a model's own come after its calls."""
        is_reply = message.role == "assistant"
        if is_reply:
            message.prompt = message.prompt or self.prompt
        else:
            self._answer_all(message, where)
        if message.role in ("user", "system"):
            message.agent = USER if message.role == "user" else SYSTEM
        elif message.agent in (USER, SYSTEM):
            message.agent += " (agent)"
        message.agent = message.agent or MAIN_AGENT
        if is_reply or message.text or message.calls or not message.results:
            self.drafts.append(message)
        if message.calls:
            self._batch.clear()
        for call in message.calls:
            self._request(message, call)
        if is_reply:
            self._answer_all(message, where)
        return message

    def extend(self, reply: DraftMessage, piece: DraftMessage, where: Node | None = None) -> None:
        """Add a further piece of a reply that is already in the run."""
        reply.take(piece)
        for call in piece.calls:
            call.time = piece.time if call.time is None else call.time
            self._request(reply, call)
        self._answer_all(piece, where)

    def answer(self, result: DraftResult, where: Node | None = None) -> None:
        call = result.call = result.call or self.unanswered(result.id, result.name)
        if call is None or call.answered:
            is_further = call is not None or result.id in self._answered_ids
            self.lose("further outputs of a call" if is_further else "outputs with no call", where)
            self.set_aside.append(DraftResult(result.output))
            return
        call.answered = True
        if call.id:
            self._answered_ids.add(call.id)
        result.output, result.text = value_and_text(result.output)
        if result.is_error is None:
            result.is_error = reads_as_error(result.output)
        if result.duration is None:
            result.duration = elapsed(call.time, result.time)
        self.drafts.append(result)

    def amend(self, result: DraftResult, fuller: DraftResult) -> None:
        """Give an output that is already in the run the content that was found later."""
        result.output, result.text = value_and_text(fuller.output)
        failed = reads_as_error(result.output) if fuller.is_error is None else fuller.is_error
        result.is_error = result.is_error or failed

    def unanswered(self, call_id: str, name: str = "") -> DraftCall | None:
        """Return the latest unanswered call with this id, or with no id, the batch's first."""
        if call := _latest_unanswered(self._by_id[call_id]):
            return call
        waiting = self._batch[name or None]
        while waiting and waiting[0].answered:
            waiting.popleft()
        call = waiting[0] if waiting else _latest_unanswered(self._by_name[name])
        # An id that no call has can only belong to a call that was given none.
        return None if call is None or (call_id and call.id) else call

    def roles(self) -> set[str]:
        return {draft.role for draft in self.drafts if isinstance(draft, DraftMessage)}

    def events(self) -> Log:
        numbering = Numbering()
        events = list(numbering.events(self.drafts))
        requests = rebuilt_requests(Tree(events)) if numbering.prompts else {}
        for step, prompt in numbering.prompts.items():
            rebuilt = requests[step]
            requests[step] = replace(
                rebuilt,
                messages=rebuilt.messages if prompt.messages is None else prompt.messages,
                tools=rebuilt.tools if prompt.tools is None else prompt.tools,
                model=prompt.model or rebuilt.model,
                settings=prompt.settings,
                exact=prompt.exact,
            )
        return Log(events, requests)

    def time(self, node: Node) -> float | None:
        """Parse ISO 8601 (UTC by default), or seconds down to nanoseconds, to epoch seconds."""
        value = node.value
        if not value:
            return None
        try:
            if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
                moment = datetime.fromisoformat(value)
                value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
                units: tuple[float, ...] = (1,)
            else:
                value, units = float(value), (1, 1e3, 1e6, 1e9)
            return next(float(value / unit) for unit in units if 0 <= value / unit < _YEAR_5000)
        except (ValueError, TypeError, OverflowError, StopIteration):
            self.lose("unreadable times", node)
            return None

    def seconds(self, node: Node) -> float | None:
        return self._number(node, _YEAR_5000, "unreadable durations")

    def tokens(self, *nodes: Node) -> int | None:
        """Return the sum of those counts that are known."""
        counts = [self._number(node, _MOST_TOKENS, "unreadable token counts") for node in nodes]
        known = [int(count) for count in counts if count is not None]
        return sum(known) if known else None

    def _number(self, node: Node, most: float, problem: str) -> float | None:
        value = parse_or_text(node.value) if isinstance(node.value, str) else node.value
        if type(value) in (int, float) and 0 <= value <= most:
            return float(value)
        if value is not None:
            self.lose(problem, node)
        return None

    def _request(self, message: DraftMessage, call: DraftCall) -> None:
        call.agent, call.parent = message.agent, message.parent
        call.depth = 0 if call.parent is None else call.parent.depth + 1
        if call.depth >= MAX_AGENT_DEPTH:
            raise FormatError(
                f"{self.place.place}: sub-agents nest deeper than the limit of {MAX_AGENT_DEPTH}."
            )
        call.arguments = parse_arguments(call.arguments)
        call.time = message.time if call.time is None else call.time
        if call.id:
            self._by_id[call.id].append(call)
        self._by_name[call.name].append(call)
        self._batch[None].append(call)
        self._batch[call.name].append(call)

    def _answer_all(self, message: DraftMessage, where: Node | None) -> None:
        for result in message.results:
            result.time = message.time if result.time is None else result.time
            self.answer(result, where)


def _latest_unanswered(calls: list[DraftCall]) -> DraftCall | None:
    while calls and calls[-1].answered:
        calls.pop()
    return calls[-1] if calls else None


def elapsed(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None or end < start else round(end - start, 6)
