"""mini-swe-agent trajectories, with tool calls or with each command in a fenced block."""

import re
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat import openai_chat, openai_responses
from agentsim.formats.readers.common.billing import add_bill
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import read_about, read_usage
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces import payloads
from agentsim.log.failures import is_bad_exit
from agentsim.providers.chat_completions import ChatCompletions

NAME = "mini_swe_agent"
# How a command opens and closes, in the order of the versions: the newest first.
_FENCES = (
    (re.compile(r"```mswea_bash_command\s*\n"), "\n```"),
    (re.compile(r"<mswea_bash_command>"), "</mswea_bash_command>"),
    (re.compile(r"```bash\s*\n"), "\n```"),
)


def recognises(node: Node) -> bool:
    return node.tag("trajectory_format").startswith("mini-swe-agent") or any(
        (item.tag("role") == "user" and _text(item).startswith(("<returncode>", "<exception>")))
        or (item.tag("role") == "assistant" and "mswea_bash_command" in _text(item))
        or item.get("extra", "actions") is not None
        for item in node.listing("messages")
    )


def _text(item: Node) -> str:
    first = next(iter(item.holding(item.get("content")).listing()), item)
    return item.tag("content") or first.tag("text")


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("messages", "info") | _outcome(node))
    reply: DraftMessage | None = None
    written: DraftCall | None = None
    for item in node.listing("messages"):
        extra = item["extra"]
        if item.tag("role") == "exit":
            _add_exit(item, reply, run)
            continue
        if (message := _parse(item, run)) is None:
            continue
        message.time = run.time(extra["timestamp"] or item["timestamp"])
        if message.role == "assistant":
            written = None if message.calls else _written_call(message.text, extra)
            message.calls += filter(None, [written])
            reply = message
        elif message.role == "user" and not message.results:
            if written is not None and not written.answered:
                message.results, message.texts = [DraftResult(message.text, call=written)], []
            elif extra.tag("interrupt_type") == "FormatError" or (reply and not reply.calls):
                message.role = "system"  # the agent's complaint that it found no command
        for result in message.results:
            result.is_error = (
                is_bad_exit(extra.get("returncode")) or bool(extra["exception_info"]) or None
            )
        run.add(message, item)
    yield run


def _outcome(node: Node) -> dict[str, object]:
    """Return the run's `info` without the configuration, which may hold a key."""
    return node.holding(node.get("info")).fields("config")


def _parse(item: Node, run: RunBuilder) -> DraftMessage | None:
    if item.tag("object") == "response":
        return payloads.output(item, run)
    if item.tag():
        return openai_responses.parse_item(item.holding(item.fields("extra")), run)
    message = openai_chat.parse_message(item.holding(item.fields("extra")), run)
    response = item.holding(item["extra"]["response"].fields())
    if message is not None and response:
        read_usage(response["usage"], message, run)
        add_bill(ChatCompletions(), response, message)
        for about in (response, *response["choices"].listing()):
            read_about(about, message)
    return message


def _written_call(text: str, extra: Node) -> DraftCall | None:
    """Return the command in a reply's text. The agent runs it only if there is exactly one."""
    commands = [action["command"].text() for action in extra["actions"]]
    for opening, closing in _FENCES:
        pieces = (piece.partition(closing) for piece in opening.split(text)[1:])
        commands = commands or [command.strip() for command, closed, _ in pieces if closed]
    return DraftCall("bash", {"command": commands[0]}) if len(commands) == 1 else None


def _add_exit(item: Node, reply: DraftMessage | None, run: RunBuilder) -> None:
    status, text = item["extra"].tag("exit_status"), _text(item)
    waiting = [call for call in reply.calls if not call.answered] if reply else []
    if status == "Submitted" and waiting:
        run.answer(DraftResult(text, is_error=False, call=waiting[-1]), item)
    else:
        run.add(
            DraftMessage("system" if status == "Submitted" else "error", [text or status]), item
        )
