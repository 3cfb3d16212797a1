"""Google ADK sessions and event lists, in snake_case or camelCase."""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.billing import add_bill
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import attachment, read_about, thoughts_in
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.providers.gemini import Gemini

NAME = "adk_session"


def recognises(node: Node) -> bool:
    if node.get("events") == []:  # a session that has only its state so far
        return bool(node.either("app_name"))
    return any(
        event.has("author") and (event.get("content", "parts") or event.either("invocation_id"))
        for event in node.listing("events")
    )


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("events", "event_logs"))
    # Early versions kept the tokens apart, in a second log of the same calls.
    logs = node.holding(node.get("event_logs")).listing()
    run.pass_over(logs.value)
    responses = {log["event_id"].text(): log["model_response"] for log in logs}
    for event in node.listing("events"):
        if event["partial"]:
            run.skip("partial events")
            run.pass_over(event.value)
        else:
            add_event(event, responses.get(event["id"].text(), event), run)
    yield run


def add_event(event: Node, response: Node, run: RunBuilder) -> None:
    run.pass_over(event.get("actions"))  # changes of state, and summaries of the history
    author, time = event["author"].text(), run.time(event["timestamp"])
    message = parse_content(event["content"], run)
    if not message.text and (spoken := _transcription(event)):
        message.texts.append(spoken)
    message.role = "user" if author == "user" else "assistant"
    if message.role == "assistant" and message.results and not message.calls:
        message.role = "system"
    message.agent, message.time = author, time
    read_usage(response, message, run)
    found = [message] if message.text or message.calls or message.results else []
    if problem := event.either("error_message").text() or event.either("error_code").text():
        found.append(DraftMessage("error", [problem], agent=author, time=time))
    if target := event["actions"].either("transfer_to_agent").text():
        found.append(DraftMessage("handoff", [target], agent=author, time=time))
    for message in found:
        run.add(message, event)
    run.skip("events with no content", not found)


def _transcription(event: Node) -> str:
    heard = event.either("input_transcription") or event.either("output_transcription")
    return heard["text"].text()


def read_usage(response: Node, reply: DraftMessage, run: RunBuilder) -> None:
    read_about(response, reply)
    if usage := response.either("usage_metadata"):
        reply.cache_read_tokens = run.tokens(usage.either("cached_content_token_count")) or None
        reply.input_tokens = run.tokens(usage.either("prompt_token_count"))
        reply.output_tokens = run.tokens(
            usage.either("candidates_token_count"), usage.either("thoughts_token_count")
        )
        add_bill(Gemini(), response, reply)


def parse_content(content: Node, run: RunBuilder) -> DraftMessage:
    """Parse a Gemini `Content`."""
    message = DraftMessage("assistant" if content.tag("role") == "model" else "user")
    for part in content["parts"]:
        if call := part.either("function_call"):
            message.calls.append(
                DraftCall(call["name"].name(), call.get("args"), call["id"].text())
            )
        elif answer := part.either("function_response"):
            message.results.append(
                DraftResult(answer.get("response"), answer["id"].text(), answer["name"].text())
            )
        elif call := part.either("tool_call"):  # a tool that the server runs, such as a search
            name = call.either("tool_type").text().lower() or "tool"
            message.calls.append(DraftCall(name, call.get("args"), call["id"].text()))
        elif answer := part.either("tool_response"):
            message.results.append(DraftResult(answer.get("response"), answer["id"].text()))
        elif code := part.either("executable_code"):
            message.calls.append(DraftCall("code_execution", code.fields()))
        elif outcome := part.either("code_execution_result"):
            failed = outcome.tag("outcome") not in ("", "OUTCOME_OK")
            message.results.append(DraftResult(outcome.get("output"), "", "code_execution", failed))
        elif part["thought"]:
            message.texts += thoughts_in(part, run)
        elif part.get("text") is not None:
            message.texts.append(part["text"].text())
        elif file := part.either("inline_data") or part.either("file_data"):
            message.texts.append(attachment(file.either("mime_type").text() or "file", run))
        elif part.either("thought_signature"):
            run.skip("encrypted reasoning")
        elif keys := part.fields():
            run.lose(f"parts with {next(iter(keys))!r}", part)
    return message
