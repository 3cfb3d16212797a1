"""Google ADK sessions and event lists, in snake_case or camelCase."""

from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.drafts import Call, Message, Result
from agentsim.formats.nodes import Node
from agentsim.formats.readers.content import attachment
from agentsim.formats.sources import Beside

NAME = "adk_session"


def recognises(node: Node) -> bool:
    return any(
        event.has("author") and (event.get("content", "parts") or _field(event, "invocation_id"))
        for event in node.listing("events")
    )


def _field(node: Node, name: str) -> Node:
    head, *rest = name.split("_")
    return node.first(name, head + "".join(map(str.title, rest)))


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("events", "event_logs"))
    # Early versions kept the tokens apart, in a second log of the same calls.
    logs = node.holding(node.get("event_logs")).listing()
    responses = {log["event_id"].text(): log["model_response"] for log in logs}
    for event in node.listing("events"):
        if event["partial"]:
            run.skip("partial events")
        else:
            _add_event(event, responses.get(event["id"].text(), event), run)
    yield run


def _add_event(event: Node, response: Node, run: RunBuilder) -> None:
    author, time = event["author"].text(), run.time(event["timestamp"])
    message = parse_content(event["content"], run)
    if not message.texts and (spoken := _transcription(event)):
        message.texts.append(spoken)
    message.role = "user" if author == "user" else "assistant"
    if message.role == "assistant" and message.results and not message.calls:
        message.role = "system"
    message.agent, message.time = author, time
    read_usage(response, message, run)
    found = [message] if message.text or message.calls or message.results else []
    if problem := _field(event, "error_message").text() or _field(event, "error_code").text():
        found.append(Message("error", [problem], agent=author, time=time))
    if target := _field(event["actions"], "transfer_to_agent").text():
        found.append(Message("handoff", [target], agent=author, time=time))
    for message in found:
        run.add(message, event)
    run.skip("events with no content", not found)


def _transcription(event: Node) -> str:
    heard = _field(event, "input_transcription") or _field(event, "output_transcription")
    return heard["text"].text()


def read_usage(response: Node, reply: Message, run: RunBuilder) -> None:
    if usage := _field(response, "usage_metadata"):
        reply.input_tokens = run.tokens(_field(usage, "prompt_token_count"))
        reply.output_tokens = run.tokens(
            _field(usage, "candidates_token_count"), _field(usage, "thoughts_token_count")
        )


def parse_content(content: Node, run: RunBuilder) -> Message:
    """A Gemini `Content`."""
    message = Message("assistant" if content.tag("role") == "model" else "user")
    for part in content["parts"]:
        if call := _field(part, "function_call"):
            message.calls.append(Call(call["name"].name(), call.get("args"), call["id"].text()))
        elif answer := _field(part, "function_response"):
            message.results.append(
                Result(answer.get("response"), answer["id"].text(), answer["name"].text())
            )
        elif code := _field(part, "executable_code"):
            message.calls.append(Call("code_execution", code.fields()))
        elif outcome := _field(part, "code_execution_result"):
            failed = outcome.tag("outcome") not in ("", "OUTCOME_OK")
            message.results.append(Result(outcome.get("output"), "", "code_execution", failed))
        elif part["thought"]:
            run.skip("reasoning")
        elif part.get("text") is not None:
            message.texts.append(part["text"].text())
        elif file := _field(part, "inline_data") or _field(part, "file_data"):
            message.texts.append(attachment(_field(file, "mime_type").text() or "file", run))
        elif _field(part, "thought_signature"):
            run.skip("reasoning")
        elif keys := part.fields():
            run.lose(f"parts with {next(iter(keys))!r}", part)
    return message
