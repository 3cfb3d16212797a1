"""Finds the text, calls and results in any JSON data by their shape, with no reader's help."""

import functools
import re
from collections.abc import Container, Iterator
from typing import Any, Literal, NamedTuple

from agentsim.formats.input.nodes import Node
from agentsim.log.values import parse_or_text

# Keys and types are compared word by word, so that toolUseID is as good as tool_use_id.
_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_PROSE = re.compile(r"[^\W\d_]\W*\s|[^\W\d_][.!?]$|[^\x00-\x7f]")
_TAGS = ("type", "kind", "part_kind", "role", "event")
_SPEAKER_KEYS = ("role", "type", "kind", "author", "source", "speaker", "sender", "from")
_SPEAKERS = {"user", "human", "assistant", "ai", "agent", "model", "bot"}
_NAME_KEYS = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_IDS = {"id", "ids", "ref"}
_TEXTS = {"text", "content", "contents", "parts", "blocks", "message", "body", "value"}
_CALLS = {"call", "calls", "use", "uses", "invocation", "invocations", "action", "actions"}
_TOOLS = {"tool", "tools", "function"}
_ARGUMENTS = {"arguments", "args", "input", "parameters", "params"}
_RESULTS = {"result", "results", "output", "outputs", "response", "return", "observation"}
_PAYLOADS = _RESULTS | _TEXTS | {"data", "stdout", "payload"}
_BOOKKEEPING = {
    *("id", "ids", "uuid", "type", "kind", "role", "name", "author", "agent", "status", "reason"),
    *("time", "timestamp", "date", "at", "model", "version", "signature", "cwd", "path", "url"),
    *("usage", "control", "metadata", "meta", "options", "annotations", "title", "description"),
    *("ref", "error"),
}
# What is filed under one of these words is not a part of what happened.
_ASIDES = {
    *("thinking", "thought", "thoughts", "reasoning", "compaction", "delta", "deltas", "logprobs"),
    *("image", "audio", "video", "document", "file", "plain", "citations", "artifact", "schema"),
    *("expected", "reference", "gold", "golden", "ideal", "rejected", "examples", "demos"),
    *("metadata", "config", "tasks", "definitions", "declarations"),
}
_ALTERNATIVES = ("choices", "candidates", "generations")


class Piece(NamedTuple):
    """Something in a file that a run should have."""

    kind: Literal["text", "call", "result"]
    node: Node
    values: list[Any]
    """The texts, the arguments or the output."""
    name: str = ""
    ids: tuple[str, ...] = ()
    is_certain: bool = True
    """False for a result that is one only if its name or its id is that of a call."""


class Contents:
    def __init__(self, passed_over: Container[int], unread: Container[int]) -> None:
        """Both hold the `id` of values: those not to look into, and those to take for messages."""
        self._passed_over, self._unread = passed_over, unread

    def of(self, root: Node) -> Iterator[Piece]:
        """Yield the pieces in file order. A call's arguments and its output are not looked into."""
        waiting = [(root, frozenset[str](), False)]
        while waiting:
            node, label, in_message = waiting.pop()
            if id(node.value) in self._passed_over:
                continue
            if isinstance(node.value, str):
                node = node.holding(as_data(node.value))
            if isinstance(node.value, list):
                items = [item for item in node if _may_hold_more(item.value)]
                waiting += ((item, label, in_message) for item in reversed(items))
            elif isinstance(node.value, dict):
                fields = {k: v for k, v in node.value.items() if id(v) not in self._passed_over}
                record = _Record(node, fields, label, in_message, id(node.value) in self._unread)
                yield from record.pieces()
                waiting += reversed(list(record.inner()))


class _Record:
    """An object, and what its type and the key that it lies under say that it is."""

    def __init__(
        self,
        node: Node,
        fields: dict[str, Any],
        label: frozenset[str],
        in_message: bool,
        is_unread: bool,
    ) -> None:
        self._node, self._fields, self._label = node, fields, label
        tags = frozenset[str]().union(
            *(_words(node.tag(key)[:80]) for key in _TAGS if key in fields)
        )
        if tags & _ASIDES or node.get("thought") is True:
            self._fields = {}
        self._by_word = [(_last_word(key), value) for key, value in self._fields.items()]
        self._name = next((fields[k] for k in _NAME_KEYS if isinstance(fields.get(k), str)), "")
        has_tool_role = node.tag("role") in ("tool", "function")
        self._is_result = has_tool_role or _says_result(tags) or _says_result(label)
        self._is_call = not self._is_result and self._has_a_calls_shape(tags | label, in_message)
        # Any two of these make it a block of a message.
        is_block = bool(tags) and in_message + bool(label & _TEXTS) + ("text" in tags) >= 2
        self._is_spoken = is_block or any(
            node.tag(key).lower() in _SPEAKERS for key in _SPEAKER_KEYS if key in fields
        )
        self._is_message = self._is_spoken or is_unread or bool(node.tag("role"))
        self._in_message = in_message or self._is_message

    def _has_a_calls_shape(self, words: frozenset[str], in_message: bool) -> bool:
        if not self._name or _is_declaration(self._fields, self._label):
            return False
        if words & _CALLS and words & _TOOLS:
            return True
        keys = self._fields.keys()
        is_unmistakable = (
            "name" not in keys or keys >= {"id", "args"} or keys >= {"id", "arguments"}
        )
        is_likely = in_message or is_unmistakable or words & (_CALLS | _TOOLS)
        return bool(is_likely and self._under(_ARGUMENTS))

    def pieces(self) -> Iterator[Piece]:
        if self._is_call:
            arguments = self._under(_ARGUMENTS) or self._others(skipping=_PAYLOADS)
            yield Piece("call", self._node, arguments, self._name, self._ids())
        if self._is_result:
            output = self._under(_PAYLOADS) or self._others()
            yield Piece("result", self._node, output, self._name, self._ids())
        elif output := self._possible_output():
            name = self._name if self._is_call else ""
            yield Piece("result", self._node, output, name, self._ids(), is_certain=False)
        if self._is_message and not (self._is_call or self._is_result):
            yield Piece("text", self._node, self._texts())

    def inner(self) -> Iterator[tuple[Node, frozenset[str], bool]]:
        """Yield the fields that may hold more pieces, each with its label and its context."""
        if self._is_call or (self._is_result and (self._name or self._ids())):
            return
        for key, value in self._fields.items():
            label = _words(key)
            is_speech = self._is_message and isinstance(value, str) and label & _TEXTS
            if is_speech or label & _ASIDES or not _may_hold_more(value):
                continue
            child = self._node[key]
            if key in _ALTERNATIVES and isinstance(value, list):
                child = child.holding(value[:1])
            yield child, label | self._label if key == "function" else label, self._in_message

    def _possible_output(self) -> list[Any]:
        """Return what would be the output, if this record turned out to answer a call."""
        output = self._under(_RESULTS | {"content"})
        return self._others() if not output and self._label & _RESULTS else output

    def _ids(self) -> tuple[str, ...]:
        named = [value for key, value in self._fields.items() if _words(key) & _IDS]
        return tuple(leaves(named))

    def _under(self, names: set[str]) -> list[Any]:
        return [value for word, value in self._by_word if word in names]

    def _others(self, skipping: Container[str] = ()) -> list[Any]:
        """Return the data and the prose under keys that mean nothing to us."""
        return [
            value
            for key, value in self._fields.items()
            if _last_word(key) not in _BOOKKEEPING and _last_word(key) not in skipping
            if not _words(key) & _ASIDES
            if isinstance(value, dict | list) or (isinstance(value, str) and _PROSE.search(value))
        ]

    def _texts(self) -> list[str]:
        """Return what a message says, except in typed blocks, each of which is a piece."""
        values = [value for key, value in self._fields.items() if key.lower() in _TEXTS]
        # Only where nothing else can be its content is any prose taken for that.
        if not values and self._is_spoken and not self._under(_CALLS):
            values = self._others()
        return [text for value in values for text in _untyped_texts(value)]


def _untyped_texts(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict) and item.keys().isdisjoint((*_TAGS, "thought")):
            for key, inner in item.items():
                if key.lower() in _TEXTS:
                    yield from _untyped_texts(inner)
                elif len(item) == 1 and isinstance(inner, str) and _is_speech(key, inner):
                    yield inner


def _is_speech(key: str, text: str) -> bool:
    is_aside = _last_word(key) in _BOOKKEEPING or _words(key) & _ASIDES
    return not is_aside and _PROSE.search(text) is not None


def _says_result(words: frozenset[str]) -> bool:
    return bool(words & _RESULTS and words & (_TOOLS | _CALLS))


def _is_declaration(fields: dict[str, Any], label: frozenset[str]) -> bool:
    if not fields.keys().isdisjoint(("arguments", "args", "input")):
        return False
    schema = fields.get("parameters")
    if isinstance(schema, dict) and ("properties" in schema or schema.get("type") == "object"):
        return True
    return "description" in fields or not label.isdisjoint(("tools", "functions"))


def _may_hold_more(value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith(("{", "["))
    return isinstance(value, dict | list) and bool(value)


def as_data(text: str) -> Any:
    """Return the object or the list that a text spells as JSON, or else the text."""
    return parse_or_text(text) if text.startswith(("{", "[")) else text


def leaves(value: Any) -> Iterator[str]:
    """Yield each text and number in some data as text, also from inside JSON text."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        item = as_data(item) if isinstance(item, str) else item
        if isinstance(item, dict):
            waiting += (inner for key, inner in item.items() if key != "type")
        elif isinstance(item, list | tuple):
            waiting += item
        elif item is not None and (text := str(item).strip()) not in ("", "null"):
            yield text


@functools.lru_cache(4096)
def _words(name: str) -> frozenset[str]:
    return frozenset(map(str.lower, _WORD.findall(name)))


@functools.lru_cache(4096)
def _last_word(name: str) -> str:
    return next(map(str.lower, reversed(_WORD.findall(name))), "")
