"""LiveKit Agents chat history: `ChatContext.to_dict()`, or its items alone."""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.chat.openai_responses import ItemReader
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.drafts import DraftMessage
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "livekit"
_OWN_ITEMS = ("agent_handoff", "agent_config_update")


def recognises(node: Node) -> bool:
    return any(
        item.tag() in _OWN_ITEMS
        or (item.tag() == "message" and item.has("interrupted"))
        or (item.tag() == "message" and _has_plain_content(item))
        or (item.tag() == "function_call_output" and (item.has("is_error") or item.has("isError")))
        for item in node.listing("items")
    )


def _has_plain_content(item: Node) -> bool:
    return any(isinstance(part.value, str) for part in item["content"].listing())


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("items"))
    items = ItemReader(run)  # Messages, calls and outputs are spelt as in OpenAI Responses.
    for item in node.listing("items"):
        if item.tag() == "agent_config_update":
            run.skip("agent_config_update items")
            run.pass_over(item.value)
        elif item.tag() == "agent_handoff":
            old, new = item.either("old_agent_id").text(), item.either("new_agent_id").name()
            if old or items.last_reply is not None:  # The first only names the starting agent.
                time = run.time(item.either("created_at"))
                items.add_message(DraftMessage("handoff", [new], agent=old, time=time), item)
            items.agent = new
        else:
            items.add(item)
    yield run
