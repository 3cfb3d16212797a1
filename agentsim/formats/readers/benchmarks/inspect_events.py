"""One sample of an Inspect log. Its events have the sub-agents, and its messages do not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import attachment, block_texts, read_about, role_of
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftPrompt, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in

_POINTERS = ("attachment://", "tc://")


@dataclass(frozen=True, slots=True)
class _SpanScope:
    agent: str = ""
    call: DraftCall | None = None
    is_scorer: bool = False


class SampleReader:
    def __init__(self, node: Node, run: RunBuilder) -> None:
        self._node, self._run = node, run
        self._pool = list(node["message_pool"] or node["events_data"]["messages"])
        self._scopes: dict[str, _SpanScope] = {}
        self._unclaimed: str | None = None  # a tool's span that has begun, before its event
        self._running: dict[str, DraftResult] = {}  # by span
        self._seen: set[object] = set()
        self._instructions: dict[DraftCall | None, str] = {}
        self._replies = 0
        self._asked: dict[str, Any] = {}
        self._prompt: DraftPrompt | None = None

    def add_all(self) -> None:
        node = self._node
        events = node["events"] or node["transcript"]["events"]
        self._add_events(events, _SpanScope())
        for result in self._running.values():
            self._run.answer(result)
        messages = list(node["messages"])
        if self._replies:  # A solver may have rewritten what the events have.
            self._run.pass_over(node.get("messages"))
        # No model was sent the final messages, such as the last tool's result.
        self._add_new(iter(messages[::-1]), next(iter(messages), None), _SpanScope())
        if problem := node["error"].tag("message"):
            self._run.add(DraftMessage("error", [problem]))

    def _add_events(self, events: Node, outer: _SpanScope) -> None:
        scoring = False  # Early logs have steps in place of spans, and nest a tool's events.
        for event in events:
            kind, span = event.tag("event"), event["span_id"].text()
            scope = self._scopes.get(span, outer)
            if kind not in ("model", "tool", "subtask") or scoring or scope.is_scorer:
                self._run.pass_over(event.value)
            if kind == "span_begin":
                self._begin(event, self._scopes.get(event["parent_id"].text(), outer))
            elif kind == "span_end":
                if result := self._running.pop(event["id"].text(), None):
                    self._run.answer(result, event)
            elif kind == "step":
                scoring = event.tag() == "scorer" and event.tag("action") == "begin"
            elif kind in ("model", "tool") and (scoring or scope.is_scorer):
                self._run.skip("calls of scorers")
            elif kind == "model":
                self._add_model(event, scope)
            elif kind == "tool":
                self._add_tool(event, scope)
            elif kind == "subtask":
                self._add_events(event["events"], scope)
            elif kind == "sample_limit":
                self._add(DraftMessage("error", [event.tag("message")]), scope, event)
            else:
                self._run.skip(f"{kind[:40] or 'other'} events")

    def _begin(self, span: Node, scope: _SpanScope) -> None:
        if span.tag() in ("scorer", "scorers"):
            scope = replace(scope, is_scorer=True)
        elif span.tag() == "agent":
            scope = replace(scope, agent=span["name"].text())
        elif span.tag() == "tool":
            self._unclaimed = span["id"].text()
        self._scopes[span["id"].text()] = scope

    def _add(self, message: DraftMessage, scope: _SpanScope, where: Node) -> None:
        message.agent, message.parent = scope.agent, scope.call
        self._run.add(message, where)

    def _add_model(self, event: Node, scope: _SpanScope) -> None:
        run, output = self._run, event["output"]
        run.pass_over(event.get("input"), event.get("call"))  # the history, and the raw exchange
        given, ranges = list(event["input"]), self._ranges(event["input_refs"])
        pooled = (self._pool[index] for each in ranges[::-1] for index in each[::-1])
        first = given[0] if given else self._pool[ranges[0][0]] if ranges else None
        self._add_new(iter(given[::-1]) if given else pooled, first, scope)
        choices = list(output["choices"])
        if problem := event.tag("error") or output.tag("error"):
            self._add(DraftMessage("error", [problem]), scope, event)
        if event["error"] or event["pending"] or not choices:
            return
        if (reply := self._parse(choices[0]["message"])) is None:
            return
        run.skip("further choices", len(choices) - 1)
        read_about(output, reply)
        read_about(choices[0], reply)
        usage = output["usage"]
        read, written = usage["input_tokens_cache_read"], usage["input_tokens_cache_write"]
        reply.input_tokens = _input_tokens(usage, run)
        reply.output_tokens = run.tokens(usage["output_tokens"])
        reply.cache_read_tokens = run.tokens(read) or None
        reply.cache_write_tokens = run.tokens(written) or None
        reply.time = run.time(event.first("completed", "timestamp"))
        reply.duration = run.seconds(output["time"])
        asked = event["config"].fields() | {
            k: event.get(k) for k in ("model", "tools", "tool_choice")
        }
        if asked != self._asked:  # Each event has all the tools again.
            self._asked, self._prompt = asked, prompt_in(self._resolved(event.holding(asked)))
        reply.prompt = self._prompt
        self._replies += 1
        self._add(reply, scope, event)

    def _ranges(self, references: Node) -> list[range]:
        found = []
        for pair in references:
            match pair.value:
                case [int(start), int(end)] if 0 <= start <= end <= len(self._pool):
                    found.append(range(start, end))
                case _:
                    raise pair.expected("a range of the sample's message pool")
        return [each for each in found if each]

    def _add_new(self, backwards: Iterator[Node], first: Node | None, scope: _SpanScope) -> None:
        """Add the messages after the last reply. A model is sent the whole history each time."""
        if self._replies:
            backwards = takewhile(lambda item: item.tag("role") != "assistant", backwards)
        items = list(backwards)[::-1]
        if first is not None and first.tag("role") == "system" and first not in items:
            items.insert(0, first)
        for position, item in enumerate(items):
            answered = self._run.unanswered(item["tool_call_id"].text())
            if item.tag("role") == "tool" and answered in (None, scope.call):
                continue  # Its tool's event has it. An agent that is handed to is sent it early.
            key = scope.call, item["id"].text() or (self._replies, position)
            if key in self._seen or (message := self._parse(item)) is None:
                continue
            self._seen.add(key)
            if item is first and message.role == "system":
                if self._instructions.get(scope.call) == message.text:
                    continue
                self._instructions[scope.call] = message.text
            self._add(message, scope, item)

    def _add_tool(self, event: Node, scope: _SpanScope) -> None:
        run, call_id = self._run, event["id"].text()
        span, self._unclaimed = self._unclaimed, None
        if (call := run.unanswered(call_id, event.tag("function"))) is None:
            call = DraftCall(
                event["function"].name(), self._resolved(event["arguments"]).value, call_id
            )
            self._add(DraftMessage("assistant", calls=[call]), scope, event)
        inside = _SpanScope(event.tag("agent") or call.name, call)
        self._add_events(event["events"], inside)
        if span is not None:
            self._scopes[span] = inside
        if event["pending"]:
            return
        result = self._result(event["result"], event["error"], call)
        result.time, result.duration = (
            run.time(event["completed"]),
            run.seconds(event["working_time"]),
        )
        if span is None:
            run.answer(result, event)
        else:
            self._running[span] = result

    def _result(self, content: Node, error: Node, call: DraftCall | None) -> DraftResult:
        if error:
            said = self._resolved(error["message"] if error.has("message") else error).value
            return DraftResult(said, is_error=True, call=call)
        content = self._resolved(content)
        is_plain = not isinstance(content.value, list | dict)
        return DraftResult(content.value if is_plain else self._content(content).text, call=call)

    def _parse(self, item: Node) -> DraftMessage | None:
        if item.tag("role") == "tool":
            result = self._result(item["content"], item.first("error", "tool_error"), None)
            result.id, result.name = item["tool_call_id"].text(), item.tag("function")
            return DraftMessage("user", results=[result])
        if (role := role_of(item.tag("role"))) is None:
            self._run.lose(f"messages with the role {item.tag('role')!r}", item)
            return None
        message = self._content(self._resolved(item["content"]))
        message.role, message.model = role, item.tag("model") or None
        for call in self._resolved(item["tool_calls"]):
            message.calls.append(
                DraftCall(call["function"].name(), call.get("arguments"), call["id"].text())
            )
        return message

    def _content(self, content: Node) -> DraftMessage:
        message = DraftMessage("user")
        for block in content if isinstance(content.value, list) else filter(None, [content]):
            if block.tag() == "tool_use":  # a tool that the provider ran
                call = DraftCall(block["name"].name(), block.get("arguments"), block["id"].text())
                message.calls.append(call)
                message.results.append(self._result(block["result"], block["error"], call))
            elif block.tag() == "data":
                message.texts.append(attachment("data", self._run))
            else:
                message.texts += block_texts(block, self._run)
        return message

    def _resolved(self, node: Node) -> Node:
        """Replace each pointer in `node` by its text. Inspect stores a long text only once."""
        stored = self._node["attachments"] or self._node["transcript"]["content"]

        def resolve(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(resolve, value))
            if isinstance(value, dict):
                return {key: resolve(item) for key, item in value.items()}
            if not isinstance(value, str) or not value.startswith(_POINTERS):
                return value
            self._run.pass_over(value)
            if not isinstance(text := stored.get(value.partition("://")[2]), str):
                self._run.lose("texts whose attachment is missing", node)
                return value
            return text

        return node.holding(resolve(node.value))


def _input_tokens(usage: Node, run: RunBuilder) -> int | None:
    """Return the input tokens, cached ones included.

    Whether `input_tokens` includes them differs by provider and version. The total always does.
    """
    total, output = run.tokens(usage["total_tokens"]), run.tokens(usage["output_tokens"])
    given = run.tokens(usage["input_tokens"])
    cached = run.tokens(usage["input_tokens_cache_read"], usage["input_tokens_cache_write"])
    if given is None or cached is None or total == given + (output or 0):
        return given
    return given + cached
