"""OpenAI chat completions: a message list, a request, a response, or a log of the two."""

from collections.abc import Iterable, Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.chat import vercel
from agentsim.formats.readers.common.billing import add_bill
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import (
    add_error,
    flag,
    output_of,
    read_about,
    read_usage,
    role_of,
    texts_of,
    thoughts_in,
)
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.prompts import prompt_in
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.providers.chat_completions import ChatCompletions

NAME = "openai_chat"
_REQUESTS = ("request", "responses_create_params")
LISTS = ("messages", "conversation", "conversations", "chat_history", "history", "trajectory")


def recognises(node: Node) -> bool:
    request, response = exchange(node)
    return any(map(is_message, request.listing(*LISTS))) or any(
        choice.has("message") for choice in response["choices"].listing()
    )


def is_message(node: Node) -> bool:
    return node.has("role") and any(
        map(node.has, ("content", "tool_calls", "toolCalls", "function_call"))
    )


def exchange(node: Node) -> tuple[Node, Node]:
    """Return the request and the response, whether `node` is one of them or a log of both."""

    def side(*keys: str) -> Node:
        found = next((node[key] for key in keys if isinstance(node.get(key), dict)), node)
        return found["body"] if isinstance(found.get("body"), dict) else found

    response = side("response")
    return (
        side(*_REQUESTS),
        response if isinstance(response.value, dict) else node.holding(None),
    )


def envelope(node: Node, *without: str) -> dict[str, object]:
    """Return the fields round the messages of an exchange."""
    request, response = exchange(node)
    messages = next((key for key in LISTS if isinstance(request.get(key), list)), "messages")
    wrappers = [*without, messages, "body"]
    wrappers += (key for key in (*_REQUESTS, "response") if isinstance(node.get(key), dict))
    return request.fields(*wrappers) | response.fields(*wrappers) | node.fields(*wrappers)


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    request, response = exchange(node)
    run = RunBuilder(node, envelope(node, "choices"))
    run.prompt = prompt_in(request)
    add_messages(request.listing(*LISTS), run)
    if response is not request:  # The Vercel AI SDK's result lists what came after the request.
        add_messages(response.listing("messages"), run)
    if reply := parse_response(response, run):
        reply.duration = run.seconds(node["latency_sec"])
        run.add(reply, response)
    add_error(response["error"], run)
    yield run


def parse_response(response: Node, run: RunBuilder) -> DraftMessage | None:
    choices = list(response["choices"].listing())
    if not choices or (reply := parse_message(choices[0]["message"], run, "assistant")) is None:
        return None
    reply.time = run.time(response["created"])
    read_usage(response["usage"], reply, run)
    read_about(response, reply)
    read_about(choices[0], reply)
    add_bill(ChatCompletions(), response, reply)
    run.skip("further choices", len(choices) - 1)
    return reply


def add_messages(messages: Iterable[Node], run: RunBuilder) -> None:
    for node in messages:
        if message := parse_message(node, run):
            run.add(message, node)


def parse_message(node: Node, run: RunBuilder, default_role: str = "") -> DraftMessage | None:
    name = node["role"].text() or default_role
    time = run.time(node.first("timestamp", "created_at"))
    if vercel.has_its_blocks(node["content"]):
        return vercel.parse_message(node["content"], name, run)
    if name.lower() in ("tool", "function"):
        result = DraftResult(
            output_of(node["content"], run),
            id=node.first("tool_call_id", "toolCallId", "id").text(),
            name=node["name"].text(),
            is_error=flag(node.first("is_error", "error")),
        )
        return DraftMessage("user", results=[result], time=time)
    if (role := role_of(name)) is None:
        run.lose(f"messages with the role {name!r}" if name else "records with no role", node)
        return None
    message = DraftMessage(role, texts_of(node["content"], run), parse_calls(node), time=time)
    if role == "assistant":
        message.agent = node["name"].text()
        message.texts += filter(None, [node.tag("refusal"), node["audio"].tag("transcript")])
        read_usage(node["usage"], message, run)
        read_about(node, message)
        message.texts += thoughts_in(node.first("reasoning_content", "reasoning"), run)
    return message


def parse_calls(message: Node) -> list[DraftCall]:
    requested = parse_embedded(message.either("tool_calls"))  # Data sets often store JSON text.
    calls = []
    for entry in requested or filter(None, [parse_embedded(message["function_call"])]):
        node = parse_embedded(entry)
        if node.has("toolName"):
            calls.append(vercel.parse_call(node))
            continue
        function = node.first("function", "custom") or node
        arguments = function.first("arguments", "args", "parameters").value
        if arguments is None and function.has("input"):
            given = function.get("input")
            arguments = given if isinstance(given, dict) else {"input": given}
        call_id = node.first("id", "tool_call_id", "call_id").text()
        calls.append(DraftCall(function["name"].name(), arguments, call_id))
    return calls
