"""The events of OpenHands before its SDK: each is an action, or an observation that one caused."""

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import attachment
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.log.failures import is_bad_exit

_NO_EVENT = (
    *("null", "change_agent_state", "agent_state_changed", "recall", "start", "initialize"),
    *("condensation", "condensation_request", "condense", "loop_detection", "loop_recovery"),
)


def is_event(node: Node) -> bool:
    is_action = bool(node.tag("action")) and node.has("args")
    is_observation = bool(node.tag("observation")) and node.has("content", "extras")
    return (is_action or is_observation) and (node.has("source") or node.has("message"))


def add_events(events: list[Node], run: RunBuilder) -> None:
    stream = _EventReader(run)
    for event in events:
        kind = event.tag("action") or event.tag("observation")
        if is_event(event):
            run.pass_over(event.get("message"))  # It sums the event up for the screen.
        if not is_event(event):
            run.lose("records that are no event", event)
        elif kind in _NO_EVENT:
            run.skip(f"{kind} events")
            run.pass_over(event.value)
        elif event.tag("action"):
            stream.act(kind, event)
        else:
            stream.observe(kind, event)


class _EventReader:
    def __init__(self, run: RunBuilder) -> None:
        self._run = run
        self._caused: dict[str, DraftCall] = {}  # by the id of the action
        self._last: DraftCall | None = None
        self._delegations: list[DraftCall] = []

    def _add(self, message: DraftMessage, event: Node) -> None:
        message.time = self._run.time(event["timestamp"])
        if self._delegations:
            message.parent = self._delegations[-1]
            message.agent = event.holding(message.parent.arguments).tag("agent") or "delegate"
        self._run.add(message, event)

    def act(self, kind: str, event: Node) -> None:
        run, given, about = self._run, event["args"], event["tool_call_metadata"]
        by_user = event.tag("source") == "user"
        if kind == "system":
            run.prompt = prompt_in(given)
        if kind in ("message", "system"):
            texts = [
                given["content"].text(),
                *(attachment("image", run) for _ in given["image_urls"]),
            ]
            self._add(
                DraftMessage(
                    "system" if kind == "system" else "user" if by_user else "assistant", texts
                ),
                event,
            )
            return
        # Each action of a batch has the whole reply, which the first has added.
        call_id = about["tool_call_id"].text()
        call = run.unanswered(call_id) if call_id else None
        if call is None and (reply := openai_chat.parse_response(about["model_response"], run)):
            self._add(reply, event)
            call = run.unanswered(call_id) if call_id else None
        if call is None:
            call = DraftCall(about.tag("function_name") or kind, given.fields("thought"), call_id)
            said = [given.tag("thought")] if given.tag("thought") and not by_user else []
            self._add(DraftMessage("user" if by_user else "assistant", said, [call]), event)
        self._last = self._caused[event["id"].text()] = call
        if kind == "delegate":
            self._delegations.append(call)

    def observe(self, kind: str, event: Node) -> None:
        run, extras = self._run, event["extras"]
        call_id, cause = event["tool_call_metadata"]["tool_call_id"].text(), event["cause"].text()
        call = (call_id and run.unanswered(call_id)) or (cause and self._caused.get(cause)) or None
        if kind == "delegate" and self._delegations:
            call = self._delegations.pop()
        elif not event.has("id") and not cause:
            call = self._last
        text = event["content"].text() + extras["metadata"].tag("suffix")
        if kind == "error" and (call is None or call.answered):
            self._add(DraftMessage("error", [text]), event)
            return
        codes = extras.get("exit_code"), extras.get("metadata", "exit_code")
        failed = kind in ("error", "user_rejected") or any(map(is_bad_exit, codes))
        failed |= extras.get("error") is True
        result = DraftResult(text, call_id or "none", call=call, time=run.time(event["timestamp"]))
        # A command that ended well may have printed an error's text.
        result.is_error = failed or (False if 0 in codes else None)
        run.answer(result, event)
