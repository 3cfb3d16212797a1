"""Codex rollouts: the Responses API's items, each in a record, among Codex's own records."""

import re
from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat.openai_responses import ItemReader, parse_item
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import add_instructions, read_usage
from agentsim.formats.readers.common.drafts import DraftMessage
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "codex"
# Codex tells the model these in the user's name.
_CONTEXT = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions"),
    *("<turn_aborted>", "<skill>", "<subagent_notification>"),
)
_ABOUT = ("id", "cwd", "cli_version", "originator", "model_provider", "git")
# These tell of the items again, for the screen or for the next request.
_OWN_RECORDS = ("event_msg", "compacted", "turn_context", "session_meta")
# A call that could not be carried out has no flag and no exit code, only Codex's own words.
_FAILURE = re.compile(
    r"\w+(?: \w+)? (?:failed(?::| in sandbox| for )|rejected(?::| by user))"
    r"|execution error:|unsupported (?:custom tool )?call:|aborted(?: by user|$)"
)


def recognises(node: Node) -> bool:
    return any(r.tag() == "response_item" and r.has("payload") for r in node.listing("items"))


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("items"))
    items, model, spent = ItemReader(run), None, None
    for record in node.listing("items"):
        kind, payload, time = record.tag(), record["payload"], run.time(record["timestamp"])
        event = payload.tag() if kind == "event_msg" else None
        if kind in _OWN_RECORDS:
            run.pass_over(record.value)
        if kind == "response_item":
            if message := parse_item(payload, run, time):
                message.model = model
                if message.role == "user" and message.text.lstrip().startswith(_CONTEXT):
                    message.role = "system"
                for result in message.results:
                    if isinstance(result.output, str) and _FAILURE.match(result.output):
                        result.is_error = True
                items.add_message(message, record)
        elif kind == "session_meta" and "id" not in run.metadata:
            run.metadata |= {key: payload.get(key) for key in _ABOUT if payload[key]}
            told = payload.first("base_instructions", "instructions")
            add_instructions(told["text"] if told.has("text") else told, run)
        elif kind == "turn_context":
            model = payload.tag("model") or model
        elif kind == "compacted" and payload.tag("message"):
            items.add_message(DraftMessage("system", [payload.tag("message")], time=time), record)
        elif event in ("error", "turn_aborted"):
            problem = payload.tag("message") or f"The turn was aborted: {payload.tag('reason')}"
            items.add_message(DraftMessage("error", [problem], time=time), record)
        elif event == "token_count":
            # The counts are written again, unchanged, as the next request starts.
            total = payload["info"]["total_token_usage"].value
            if total not in (None, spent) and (reply := items.last_reply) is not None:
                used = payload["info"]["last_token_usage"]
                read_usage(used, reply, run)
                reply.cache_read_tokens = run.tokens(used["cached_input_tokens"]) or None
            spent = total or spent
        else:
            run.skip(f"{kind[:40] or 'other'} records")
    yield run
