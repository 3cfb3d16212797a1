"""tau-bench results: each run is OpenAI chat messages under `traj`, with its reward."""

from collections.abc import Iterator

from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node
from agentsim.formats.readers import openai_chat
from agentsim.formats.readers.content import add_error
from agentsim.formats.sources import Beside

NAME = "tau_bench"


def recognises(node: Node) -> bool:
    return isinstance(node.get("traj"), list)


def read(node: Node, beside: Beside) -> Iterator[RunBuilder]:
    run = RunBuilder(node, node.fields("traj"))
    openai_chat.add_messages(node["traj"], run)
    add_error(node.holding(node.get("info", "error")), run)  # A run that crashed has only this.
    yield run
