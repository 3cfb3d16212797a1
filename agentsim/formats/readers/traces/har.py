"""HTTP archives, as browsers, proxies and Polly.JS write them. Each is read as a cassette is."""

from collections.abc import Iterator
from typing import Any

from agentsim.formats.input.nodes import Node
from agentsim.formats.input.parsing import parse_embedded
from agentsim.formats.input.yaml_text import BINARY
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.traces import vcr

NAME = "har"


def recognises(node: Node) -> bool:
    return isinstance(node.get("log", "entries"), list)


def read(node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
    entries, clock = list(node["log"]["entries"]), RunBuilder(node)
    # The format does not promise that entries are in order.
    starts = {entry: clock.time(entry["startedDateTime"]) for entry in entries}
    if None not in starts.values():
        entries.sort(key=lambda entry: starts[entry] or 0)
    return vcr.runs_in(node, map(_as_interaction, entries), "a HAR file")


def _as_interaction(entry: Node) -> Node:
    request, response = entry["request"], entry["response"]
    sent = _side(request, request["postData"]) | {"uri": request["url"].text()}
    got = _side(response, response["content"]) | {"status_code": response.get("status")}
    return entry.holding({"request": sent, "response": got})


def _side(side: Node, content: Node) -> dict[str, Any]:
    body: Any = content["text"].text()
    if body and content.tag("encoding") == "base64":
        # Polly.JS writes a list of chunks, each encoded by itself.
        body = {BINARY: parse_embedded(content["text"]).listing().value or body}
    headers = {header["name"].text(): header.get("value") for header in side["headers"]}
    return {"headers": headers, "body": body}
