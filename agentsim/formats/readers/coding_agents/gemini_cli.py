"""Gemini CLI sessions: one JSON object, or JSON Lines that add to and change it."""

from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftCall, DraftMessage, DraftResult, Thought
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.frameworks import adk
from agentsim.log.values import as_text

NAME = "gemini_cli"
_FAILED = ("error", "cancelled")


def recognises(node: Node) -> bool:
    """Return whether `node` is one session. A list of whole sessions is read item by item."""
    first = next(iter(node.listing()), node)
    if first is not node:
        return first.has("sessionId", "projectHash") and not first.has("messages")
    return node.has("sessionId", "projectHash") or any(
        message.tag() == "gemini" for message in node.listing("messages")
    )


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node)
    about, messages = _session(node, run)
    run.metadata = about
    _add_messages(messages, run, siblings, str(about.get("sessionId")), None)
    yield run


def _session(node: Node, run: RunBuilder) -> tuple[dict[str, Any], list[Node]]:
    """Return the metadata and messages. A message is written again each time that it grows."""
    about: dict[str, Any] = {}
    messages: dict[object, Node] = {}
    written: list[Node] = []
    for record in node if isinstance(node.value, list) else [node]:
        if record.has("$rewindTo"):
            while messages:
                run.skip("messages that were rewound")
                if messages.popitem()[0] == record.get("$rewindTo"):
                    break
        elif record.has("id", "type"):
            messages[record["id"].text()] = record
            written.append(record)
        else:
            update = record["$set"] or record
            about |= update.fields("messages")
            if update.has("messages"):
                fresh = {item["id"].text() or item: item for item in update["messages"]}
                for key in messages.keys() - fresh.keys():
                    run.lose("messages that a checkpoint replaced", messages[key])
                messages = dict(fresh.items())
                written += fresh.values()
    final = set(messages.values())
    run.pass_over(*(item.value for item in written if item not in final))
    return about, list(messages.values())


def _add_messages(
    items: list[Node],
    run: RunBuilder,
    siblings: SiblingFiles,
    session: str,
    parent: DraftCall | None,
) -> None:
    for item in items:
        kind = item.tag()
        if kind in ("info", "warning"):
            run.skip(f"{kind} messages")
            run.pass_over(item.value)
            continue
        if kind not in ("user", "gemini", "error"):
            run.lose(f"messages of type {kind!r}", item)
            continue
        message = _parts(item["content"], run)
        message.role = "assistant" if kind == "gemini" else "error" if kind == "error" else "user"
        message.time, message.parent = run.time(item["timestamp"]), parent
        message.agent = parent.name if parent else ""
        # Newer versions log results as a user's message too.
        message.results = [r for r in message.results if run.unanswered(r.id, r.name)]
        records = list(item["toolCalls"])
        if kind == "gemini":
            _read_reply(item, message, run)
        if message.text or message.results or kind == "gemini":
            run.add(message, item)
        for record, call in zip(records, message.calls, strict=False):
            if agent := record.tag("agentId"):
                if (file := siblings.open(f"{session}/{agent}.jsonl", run)) is None:
                    run.lose("sub-agents whose file is missing", record)
                else:
                    _add_messages(_session(file, run)[1], run, siblings, session, call)
            if record["result"] or record.tag("status") in _FAILED:
                run.answer(_result(record, call, run), record)


def _parts(content: Node, run: RunBuilder) -> DraftMessage:
    parts = content.value if isinstance(content.value, list) else [content.value or ""]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return adk.parse_content(content.holding({"parts": parts}), run)


def _read_reply(item: Node, reply: DraftMessage, run: RunBuilder) -> None:
    for thought in item["thoughts"]:
        said = filter(None, (thought.tag("subject"), thought.tag("description")))
        reply.texts.append(Thought(": ".join(said)))
    listed = [DraftCall(c["name"].name(), c.get("args"), c["id"].text()) for c in item["toolCalls"]]
    reply.calls, reply.model = listed or reply.calls, item.tag("model") or None
    tokens = item["tokens"]
    reply.input_tokens = run.tokens(tokens["input"])
    reply.output_tokens = run.tokens(tokens["output"], tokens["thoughts"])
    reply.cache_read_tokens = run.tokens(tokens["cached"]) or None


def _result(record: Node, call: DraftCall, run: RunBuilder) -> DraftResult:
    said = _parts(record["result"], run)
    output = said.results[0].output if said.results else said.text or record.tag("status")
    if isinstance(output, dict) and list(output) == ["output"]:
        output = output["output"]
    if said.results and said.text:  # such as the file that was read
        output = f"{as_text(output)}\n{said.text}"
    failed = record.tag("status") in _FAILED or None
    return DraftResult(output, is_error=failed, time=run.time(record["timestamp"]), call=call)
