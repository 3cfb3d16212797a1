"""One trace's spans as a run, whichever tool they come from.

A tool's span is matched to the call that a model's span asked for. What runs inside a tool's span
is a sub-agent. Libraries often wrap one model call in several spans: the innermost is the call.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.common import prompts
from agentsim.formats.readers.common.builder import RunBuilder, elapsed
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftPrompt, DraftResult
from agentsim.formats.readers.traces import payloads, span_messages
from agentsim.formats.readers.traces.spans import Span
from agentsim.formats.readers.traces.wrapping import hand_down
from agentsim.log.messages import Messages
from agentsim.log.values import parse_arguments

_NEAREST = 32  # how many calls of a batch are compared with a span that has no id
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "call_llm", "completion")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args"),
    *("tool_arguments", "lk.pii.function_tool.arguments", "lk.function_tool.arguments"),
    *("gen_ai.tool.input", "input.value"),
)
_RESULTS = (
    *("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response"),
    *("tool_response", "lk.pii.function_tool.output", "lk.function_tool.output"),
    *("gen_ai.tool.output", "output.value"),
)


def runs_of(traces: "list[Trace]", nothing: str) -> Iterator[RunBuilder]:
    """Yield a run for each trace with a model or tool call. With none, the error is `nothing`."""
    runs = [trace for trace in traces if trace.models or trace.tools]
    if not runs:
        raise FormatError(nothing)
    runs[-1].run.skip("traces with no model or tool span", len(traces) - len(runs))
    for trace in traces:
        runs[-1].run.pass_over(*(v for span in trace.others for v in span.logged.values()))
    # Where tools have spans, the calls in a model's history are those of an earlier trace.
    keep_history = not any(trace.tools for trace in runs)
    for trace in runs:
        trace.add_spans(keep_history)
        yield trace.run


def _tool_name(span: Span) -> str:
    name = span.attributes.first("gen_ai.tool.name", "lk.function_tool.name").text()
    operation = span.attributes.tag("gen_ai.operation.name")
    if operation == "execute_tool":
        name = name or span.name.removeprefix("execute_tool").strip() or "tool"
    # ADK sums up each parallel batch in one more span.
    return "" if name.startswith("(merged") or operation in _MODEL_OPERATIONS else name


def _hides_arguments(span: Span, *, was_asked: bool) -> bool:
    """Return whether a span left out its call's arguments.

    ADK writes "{}" for what it hides, so only the result tells that from having no arguments.
    """
    arguments, result = (span.attributes.first(*keys).value for keys in (_ARGUMENTS, _RESULTS))
    if arguments is None and not was_asked:
        return True
    return arguments in (None, "{}") and result in (None, "{}")


def _is_model(span: Span) -> bool:
    attributes = span.attributes
    if operation := attributes.first("gen_ai.operation.name", "llm.request.type").text():
        return operation in _MODEL_OPERATIONS
    return bool(attributes["gen_ai.request.model"]) and not attributes["gen_ai.agent.name"]


@dataclass(frozen=True, slots=True)
class _Enclosing:
    """The agent, the tool call and the model call that enclose a span."""

    agent: str = ""
    tool: Span | None = None
    model: Span | None = None


@dataclass(slots=True)
class _Conversation:
    """The state of the main agent's conversation, or of the one inside a tool call."""

    reply: DraftMessage | None = None
    is_silent: bool = False
    """The reply's span did not say which calls it asked for."""
    running: int = 0
    sent: Messages | None = None
    seen: set[tuple[int, str]] = field(default_factory=set)
    asked: defaultdict[str, deque[DraftCall]] = field(default_factory=lambda: defaultdict(deque))


class Trace:
    def __init__(self, spans: list[Span], run: RunBuilder) -> None:
        self.run = run
        self.models: dict[Span, _Enclosing] = {}
        self.tools: dict[Span, _Enclosing] = {}
        self._calls: dict[Span, DraftCall] = {}
        self._started: set[DraftCall] = set()
        self._blank: dict[
            str, DraftResult
        ] = {}  # by call id, the outputs that a span did not record
        self._first_tool_start: dict[Span, float] = {}
        self._conversations: defaultdict[Span | None, _Conversation] = defaultdict(_Conversation)
        # By call id, the outputs that a model was sent before their tool's span is said to start.
        self._early: dict[str, DraftResult] = {}
        self._late: set[Span] = set()
        self._wrapped: defaultdict[Span, list[Span]] = defaultdict(list)
        self._classify(list({span.id or span: span for span in spans}.values()))
        for wrapper, inner in self._wrapped.items():  # the outermost first
            hand_down(wrapper, inner)
        self.others = [span for span in spans if span not in self.models and span not in self.tools]
        run.skip("other spans", len(self.others))

    def _classify(self, spans: list[Span]) -> None:
        ids = {span.id for span in spans if span.id}
        children: defaultdict[str | None, list[Span]] = defaultdict(list)
        for span in sorted(spans, key=lambda span: span.start or 0):
            children[span.parent_id if span.parent_id in ids else None].append(span)
        queue = deque((span, _Enclosing()) for span in children.pop(None, []))
        while queue:
            span, enclosing = queue.popleft()
            inside = self._classify_span(span, enclosing)
            queue += ((child, inside) for child in children.pop(span.id, []))
        for _ in (span for unreached in children.values() for span in unreached):
            self.run.lose("spans whose parents form a loop")

    def _classify_span(self, span: Span, enclosing: _Enclosing) -> _Enclosing:
        """Record a span as a model call or a tool call, and return what encloses its children."""
        attributes = span.attributes
        if conversation := attributes.tag("gen_ai.conversation.id"):
            self.run.metadata.setdefault("conversation_id", conversation)
        enclosing = replace(enclosing, agent=attributes.tag("gen_ai.agent.name") or enclosing.agent)
        if name := _tool_name(span):
            outer = enclosing.tool
            if outer and name == _tool_name(outer) and enclosing.agent == self.tools[outer].agent:
                return enclosing  # the same call again, as an MCP client or server saw it
            self.tools[span] = enclosing
            if enclosing.model is not None and span.start is not None:
                self._first_tool_start.setdefault(enclosing.model, span.start)
            return _Enclosing(enclosing.agent, span)
        if not _is_model(span):
            return enclosing
        self.run.metadata.setdefault("model", attributes.get("gen_ai.request.model"))
        if enclosing.model is not None:
            self.models.pop(enclosing.model, None)
            if span.error is None:
                self._wrapped[enclosing.model].append(span)
        self.models[span] = enclosing
        return replace(enclosing, model=span)

    def add_spans(self, keep_history: bool) -> None:
        # With equal or unknown times, the order is that of the spans: parents come first.
        spans = sorted([*self.models, *self.tools], key=lambda span: span.start or 0)
        moments = [(span.start or 0, index, False, span) for index, span in enumerate(spans)]
        moments += [
            (max(span.end or 0, span.start or 0), index, True, span)
            for index, span in enumerate(spans)
            if span in self.tools
        ]
        for *_, ends, span in sorted(moments, key=lambda moment: moment[:3]):
            if ends:
                self._end_tool(span)
            elif span in self.tools:
                self._start_tool(span, self.tools[span])
            else:
                self._add_model(span, self.models[span], keep_history)

    def _parent(self, enclosing: _Enclosing) -> DraftCall | None:
        return self._calls.get(enclosing.tool) if enclosing.tool else None

    def _add_model(self, span: Span, enclosing: _Enclosing, keep_history: bool) -> None:
        run, attributes = self.run, span.attributes
        conversation = self._conversations[enclosing.tool]
        messages = span_messages.inputs(span, run)
        run.set_aside += (replace(message) for message in messages)
        prompt = _prompt(span, messages, conversation)
        self._add_inputs(span, messages, enclosing, keep_history)
        said = span_messages.output(span, run)
        reply = said or DraftMessage("assistant")
        reply.role, reply.agent, reply.parent = (
            "assistant",
            enclosing.agent,
            self._parent(enclosing),
        )
        if span.error is not None and not (reply.text or reply.calls):
            reply.role, reply.texts = "error", [span.error]
        # ADK keeps a model's span open while the tools that it asked for run.
        reply.time = self._first_tool_start.get(span, span.end)
        reply.duration = elapsed(span.start, reply.time)
        reply.prompt = prompt
        reply.take(_reported(attributes, run))
        reply.model = reply.model or prompt.model
        run.add(reply, attributes)
        if reply.role == "assistant":
            conversation.reply, conversation.is_silent = reply, not reply.calls
            for call in reply.calls:
                conversation.asked[call.name].append(call)

    def _add_inputs(
        self, span: Span, messages: list[DraftMessage], enclosing: _Enclosing, keep_history: bool
    ) -> None:
        """Add the messages that are new. Each model span holds the whole history."""
        conversation = self._conversations[enclosing.tool]
        is_first = conversation.reply is None and not conversation.seen
        replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
        new_from = replies[-1] + 1 if replies and not (is_first and keep_history) else 0
        for index, message in enumerate(messages):
            if index < new_from and message.role != "system":
                self.run.skip("messages of earlier traces", is_first)
                continue
            message.agent, message.parent = enclosing.agent, self._parent(enclosing)
            if index > (replies[-1] if replies else -1) or message.role == "system":
                message.time = span.start
            for result in message.results:
                if blank := self._blank.pop(result.id, None):
                    self.run.amend(blank, result)
            if new_from or not is_first:
                # Only a tool with no span of its own is still unanswered.
                message.results = [r for r in message.results if self._has_no_span(r)]
                self._early |= {result.id: result for result in message.results if result.id}
            key = (len(replies) if message.role == "user" else -1), message.text
            # ADK tells an agent what the others did in messages of this kind.
            is_old = key in conversation.seen or message.text.startswith("For context:")
            if is_old and not (is_first and keep_history):
                message.texts = []
            conversation.seen.add(key)
            if message.text or message.calls or message.results:
                self.run.add(message, span.attributes)

    def _has_no_span(self, result: DraftResult) -> bool:
        call = self.run.unanswered(result.id, result.name)
        return call is not None and call not in self._started

    def _start_tool(self, span: Span, enclosing: _Enclosing) -> None:
        conversation = self._conversations[enclosing.tool]
        name, arguments = _tool_name(span), span.attributes.first(*_ARGUMENTS).value
        call_id = span.attributes.first("gen_ai.tool.call.id", "lk.function_tool.id").text()
        if (given := parse_embedded(span.attributes.holding(arguments))).has("args", "kwargs"):
            arguments = arguments if given["args"] else given.get("kwargs")  # a decorator's
        early = self._early.pop(call_id, None)
        if early and early.call and not self.run.unanswered(call_id):
            early.is_error = early.is_error or span.error is not None
            self._calls[span] = early.call
            self._late.add(span)
            return
        call = self._asked_for(conversation, name, call_id, arguments)
        if not (call and call.arguments) and _hides_arguments(span, was_asked=call is not None):
            # Spans have no content by default. Empty arguments would make such calls repeats.
            arguments = {"not recorded": len(self._calls) + 1}
            self.run.skip("arguments that were not recorded")
        if call is None:
            call = DraftCall(name, arguments, call_id)
            piece = DraftMessage("assistant", calls=[call], agent=enclosing.agent, time=span.start)
            piece.parent = self._parent(enclosing)
            if conversation.reply and (conversation.is_silent or conversation.running):
                self.run.extend(conversation.reply, piece)
            else:
                conversation.reply = self.run.add(piece)
        elif not call.arguments:
            call.arguments = parse_arguments(arguments)
        call.id = call.id or call_id
        conversation.running += 1
        self._started.add(call)
        self._calls[span] = call

    def _asked_for(
        self, conversation: _Conversation, name: str, call_id: str, arguments: object
    ) -> DraftCall | None:
        call = self.run.unanswered(call_id) if call_id else None
        if call is not None and call.id == call_id and call not in self._started:
            return call
        asked = conversation.asked[name]
        while asked and (asked[0] in self._started or asked[0].answered):
            asked.popleft()
        nearest = [call for call in islice(asked, _NEAREST) if call not in self._started]
        wanted = parse_arguments(arguments)
        return next(
            (call for call in nearest if call.arguments == wanted), next(iter(nearest), None)
        )

    def _end_tool(self, span: Span) -> None:
        if span in self._late:
            return
        self._conversations[self.tools[span].tool].running -= 1
        result = payloads.tool_result(span.attributes.first(*_RESULTS), self.run)
        if span.error is not None and result.output in (None, "", {}):
            result.output = span.error
        if span.error is not None or span.attributes.get("lk.function_tool.is_error") is True:
            result.is_error = True
        result.time, result.duration, result.call = span.end, span.duration, self._calls[span]
        self.run.answer(result, span.attributes)
        if result.output is None and (call_id := self._calls[span].id):
            self._blank[call_id] = result


def _prompt(span: Span, messages: list[DraftMessage], conversation: _Conversation) -> DraftPrompt:
    prompt = span_messages.prompt(span)
    if not any(message.role != "system" for message in messages):
        return prompt
    entries = list(prompts.entries_of(messages))
    conversation.sent = prompts.after(conversation.sent, "", entries)
    return replace(prompt, messages=conversation.sent)


def _reported(attributes: Node, run: RunBuilder) -> DraftMessage:
    """Return a reply with only the tokens, model and finish reason that a span reports."""

    def tokens(*names: str) -> int | None:
        return run.tokens(attributes.first(*(f"gen_ai.usage.{name}" for name in names)))

    reasons = parse_embedded(attributes["gen_ai.response.finish_reasons"])
    reason = next(iter(reasons.listing()), reasons).value
    return DraftMessage(
        "assistant",
        input_tokens=tokens("input_tokens", "prompt_tokens"),
        output_tokens=tokens("output_tokens", "completion_tokens"),
        cache_read_tokens=tokens("cache_read.input_tokens") or None,
        model=attributes.tag("gen_ai.response.model") or None,
        finish_reason=reason if isinstance(reason, str) else None,
    )
