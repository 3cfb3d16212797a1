"""The events of OpenHands' agent SDK, each of which names its class in `kind`."""

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import role_of, texts_of, thoughts_in
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.log.failures import is_bad_exit

_OUTCOMES = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
_NO_EVENT = (
    *("ConversationStateUpdateEvent", "Condensation", "CondensationRequest", "TokenEvent"),
    *("CondensationSummaryEvent", "StreamingDeltaEvent", "LLMCompletionLogEvent", "PauseEvent"),
    *("HookExecutionEvent", "SecurityAnalysisEvent", "InterruptEvent"),
)
_KINDS = (
    *("SystemPromptEvent", "MessageEvent", "ActionEvent", "ConversationErrorEvent"),
    *_OUTCOMES,
    *_NO_EVENT,
)


def is_event(node: Node) -> bool:
    return node.tag("kind") in _KINDS and node.has("source")


def add_events(events: list[Node], run: RunBuilder) -> None:
    replies: dict[str, DraftMessage] = {}
    for event in events:
        kind, time = event.tag("kind"), run.time(event["timestamp"])
        if kind in _NO_EVENT:
            run.skip(f"{kind} events")
            run.pass_over(event.value)
        elif kind in _OUTCOMES:
            result = _result(event, run)
            result.time = time
            run.answer(result, event)
        elif message := _parse(kind, event, run):
            message.time = time
            # The calls of one reply are an event each.
            key = event.tag("llm_response_id") if kind == "ActionEvent" else ""
            if key in replies:
                run.extend(replies[key], message, event)
            else:
                run.add(message, event)
                replies = {key: message} if key else {}


def _parse(kind: str, event: Node, run: RunBuilder) -> DraftMessage | None:
    if kind == "SystemPromptEvent":
        run.prompt = prompt_in(event.holding({"tools": list(map(_named, event["tools"]))}))
        told = event["system_prompt"], event["dynamic_context"]
        return DraftMessage("system", [text for node in told for text in texts_of(node, run)])
    if kind == "MessageEvent":
        said = event["llm_message"]
        texts = texts_of(said["content"], run) + texts_of(event["extended_content"], run)
        role = role_of(said.tag("role")) or "user"
        if role == "user" and event.tag("source") == "environment":
            role = "system"
        return DraftMessage(role, texts + _thoughts(said, run))
    if kind == "ActionEvent":
        arguments = event["tool_call"].get("arguments") or event["action"].fields("kind")
        call = DraftCall(event["tool_name"].name(), arguments, event["tool_call_id"].text())
        return DraftMessage(
            "assistant", texts_of(event["thought"], run) + _thoughts(event, run), [call]
        )
    if kind == "ConversationErrorEvent":
        return DraftMessage("error", [f"{event.tag('code')}: {event.tag('detail')}"])
    run.lose(f"events of kind {kind!r}", event)
    return None


def _named(tool: Node) -> object:
    """Return a tool's declaration. The SDK logs its name as its title, and no schema."""
    return {"name": tool.tag("title")} | tool.fields()


def _thoughts(node: Node, run: RunBuilder) -> list[str]:
    fields = ("reasoning_content", "thinking_blocks", "responses_reasoning_item")
    return [text for field in fields for text in thoughts_in(node[field], run)]


def _result(event: Node, run: RunBuilder) -> DraftResult:
    ids, seen = (event["tool_call_id"].text(), event["tool_name"].text()), event["observation"]
    if not seen:
        return DraftResult(event.tag("error") or event.tag("rejection_reason"), *ids, is_error=True)
    content = seen.first("content", "output")
    text = "\n".join(texts_of(content, run)) + seen["metadata"].tag("suffix")
    failed = bool(seen["is_error"]) or bool(seen["error"]) or is_bad_exit(seen.get("exit_code"))
    return DraftResult(
        text if content.value is not None else seen.fields("kind"), *ids, is_error=failed
    )
