"""From text to JSON data: one value, JSON Lines, or several values one after another."""

import json
import re
from typing import Any, NamedTuple

from agentsim.errors import FormatError
from agentsim.formats.input.nodes import Node, Records
from agentsim.formats.input.yaml_text import is_cassette, parse_yaml
from agentsim.log.values import MAX_DEPTH, is_deeper_than, parse_or_text, shorten

# Files that were joined with `cat` have a byte order mark at each seam.
_BLANK = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder(parse_constant=str)


class Parsed(NamedTuple):
    root: Node
    torn_line: int | None = None
    """A last line that its writer did not finish."""


def parse(content: str | dict[str, str], name: str) -> Parsed:
    """Parse a file's text, or the texts of an archive's members by their places."""
    if isinstance(content, dict):
        members = [_parse_member(text, place) for place, text in content.items()]
        return Parsed(Records(members, list(content), name))
    if is_cassette(content):
        return Parsed(Node(parse_yaml(content, name), name))
    return _parse_json(content, name)


def _parse_member(text: str, name: str) -> Any:
    """Parse an archive's member. Nobody appends to one, so a broken last line is an error."""
    root, torn_line = _parse_json(text, name)
    if torn_line is not None:
        raise FormatError(f"{name}, line {torn_line}: not valid JSON (the line is broken).")
    return root.value


def _parse_json(text: str, name: str) -> Parsed:
    records: list[Any] = []
    numbers: list[int] = []
    line, counted, end, torn = 1, 0, 0, None
    while (start := _skip_blank(text, end)) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            record, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if records and line > numbers[-1] and _is_last_record(text, start):
                torn = line
                break
            raise FormatError(_describe(error, name, line if records else None)) from None
        except RecursionError:
            raise _too_deep(name, line) from None
        except ValueError:
            raise FormatError(f"{name}, line {line}: a number has too many digits.") from None
        if is_deeper_than(record, MAX_DEPTH):
            raise _too_deep(name, line)
        records.append(record)
        numbers.append(line)
    if not records:
        raise FormatError(f"{name} is empty.")
    return Parsed(Records(records, numbers, name) if records[1:] else Node(records[0], name), torn)


def parse_embedded(node: Node) -> Node:
    """Return the data that a field spells as JSON text, or else the field as it is."""
    return node.holding(parse_or_text(node.value)) if isinstance(node.value, str) else node


def _skip_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position


def _is_last_record(text: str, start: int) -> bool:
    line_end = text.find("\n", start)
    return text[start] in "{[" and (line_end < 0 or _skip_blank(text, line_end) == len(text))


def _describe(error: json.JSONDecodeError, name: str, record_line: int | None) -> str:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    if _skip_blank(error.doc, error.pos) == len(error.doc) or cause.startswith("Unterminated"):
        cause = "the file is cut short"
    else:
        cause += f" at `{shorten(error.doc[error.pos : error.pos + 40].splitlines()[0], 20)}`"
    if record_line not in (None, error.lineno):
        cause += f", in the record that starts on line {record_line}"
    return f"{name}, line {error.lineno}, column {error.colno}: not valid JSON ({cause})."


def _too_deep(name: str, line: int) -> FormatError:
    return FormatError(f"{name}, line {line}: nested deeper than the limit of {MAX_DEPTH} levels.")
