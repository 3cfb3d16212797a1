"""From a cassette's YAML to JSON data. No tag makes an object, and aliases cannot blow it up."""

import re
from typing import Any

import yaml

from agentsim.errors import FormatError
from agentsim.log.values import MAX_DEPTH, capture

MAX_CHARACTERS = 64 * 2**20
MAX_GROWTH = 10
"""How many times its own size a file may stand for, once its aliases are spelt out."""
BINARY = "!!binary"
"""Bytes become an object with their base64 text under this key."""
_CASSETTE = re.compile(r"^(?:http_)?interactions:", re.MULTILINE)
_JSON = re.compile(r"\s*[{\[]")
_ANY_SIZE = 2**20


def is_cassette(text: str) -> bool:
    return not _JSON.match(text) and _CASSETTE.search(text) is not None


def is_other_yaml(text: str) -> bool:
    return not _JSON.match(text) and not is_cassette(text)


class _Loader(yaml.CSafeLoader):
    pass


_Loader.add_constructor("tag:yaml.org,2002:binary", lambda _, node: {BINARY: node.value})
for _tag in ("timestamp", "value", "python/unicode", "python/str"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def parse_yaml(text: str, name: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise FormatError(
            f"{name} holds more than the limit of {MAX_CHARACTERS / 2**20:g} MiB of YAML."
        )
    try:
        _check_limits(text, name)
        return capture(yaml.load(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FormatError(f"{name}{line}: not valid YAML, or not safe ({error.problem}).") from None
    except FormatError:
        raise
    except (yaml.YAMLError, ValueError, LookupError) as error:
        cause = " ".join(str(error).split())[:200]
        raise FormatError(f"{name}: not valid YAML ({cause}).") from None


def _check_limits(text: str, name: str) -> None:
    """Check depth and size on the parser's events, since building the data has no limit."""
    most, size = max(_ANY_SIZE, MAX_GROWTH * len(text)), 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and the height of what each names
    unclosed: list[tuple[str | None, int]] = []
    deepest = [0]  # the greatest depth so far, in each that is open
    for event in yaml.parse(text, _Loader):
        depth = len(unclosed)
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            deepest.append(depth + 1)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), reached = unclosed.pop(), deepest.pop()
            anchors[anchor], deepest[-1] = (
                (size - before, reached - depth + 1),
                max(deepest[-1], reached),
            )
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise FormatError(
                    f"{name}: the alias *{event.anchor} names nothing that has ended."
                )
            length, height = anchors[event.anchor]
            size, deepest[-1] = size + length, max(deepest[-1], depth + height)
        if deepest[-1] > MAX_DEPTH:
            raise FormatError(f"{name}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if size > most:
            raise FormatError(
                f"{name}: its aliases make it more than the limit of {MAX_GROWTH} times its size."
            )
