"""tau-bench results: each run is OpenAI chat messages under `traj`, with its reward."""

from collections.abc import Iterator

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.readers.chat import openai_chat
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.content import add_error
from agentsim.formats.readers.common.drafts import DraftCall, DraftResult
from agentsim.formats.readers.common.siblings import SiblingFiles

NAME = "tau_bench"
_OUTPUT = "API output: "


def recognises(node: Node) -> bool:
    return isinstance(node.get("traj"), list)


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("traj"))
    messages = list(node["traj"])
    # An agent that writes its actions as text gets each output as a user's message.
    is_written = not any(message.get("tool_calls") for message in messages)
    call = None
    for item in messages:
        if call is not None and item.tag("content").startswith(_OUTPUT):
            run.answer(DraftResult(item.tag("content").removeprefix(_OUTPUT), call=call), item)
            run.pass_over(item.value)
            call = None
        elif message := openai_chat.parse_message(item, run):
            call = _written_call(item) if is_written and message.role == "assistant" else None
            message.calls += filter(None, [call])
            run.add(message, item)
    add_error(node.holding(node.get("info", "error")), run)  # A run that crashed has only this.
    yield run


def _written_call(message: Node) -> DraftCall | None:
    action = parse_embedded(message.holding(message.tag("content").rpartition("Action:")[2]))
    if action.tag("name") in ("", "respond") or not action.has("arguments"):
        return None
    return DraftCall(action.tag("name"), action.get("arguments"))
