"""JSON data that knows its place in the file, so that an error can name it."""

from collections.abc import Iterator, Sequence
from typing import Any

from agentsim.errors import FormatError

_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


class Node:
    """A JSON value and its place. A missing field is null; a wrong type is a FormatError."""

    def __init__(self, value: Any, key: str | int, parent: "Node | None" = None) -> None:
        """With no `parent`, `key` says where the data is from."""
        self.value, self._key, self._parent = value, key, parent

    def __getitem__(self, key: str) -> "Node":
        if self.value is None:
            return Node(None, key, self)
        if not isinstance(self.value, dict):
            raise self.expected("an object")
        return Node(self.value.get(key), key, self)

    def __iter__(self) -> Iterator["Node"]:
        if not isinstance(self.value, list | None):
            raise self.expected("a list")
        return (Node(item, index, self) for index, item in enumerate(self.value or ()))

    def __bool__(self) -> bool:
        return bool(self.value)

    def first(self, *keys: str) -> "Node":
        """Return the first of these fields that is not null."""
        return self[next((key for key in keys if self.get(key) is not None), keys[0])]

    def either(self, name: str) -> "Node":
        """Return the field with this snake_case name, or with its camelCase one."""
        head, *rest = name.split("_")
        return self.first(name, head + "".join(map(str.title, rest)))

    def get(self, *path: str) -> Any:
        """Return the value at `path`, or None. Never raises, so it suits telling formats apart."""
        value = self.value
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def tag(self, key: str = "type") -> str:
        """Return a text field, such as a record's type, or "". This never raises."""
        value = self.get(key)
        return value if isinstance(value, str) else ""

    def listing(self, *keys: str) -> "Node":
        """Return this node if it is a list, else the first such field, else an empty list."""
        if isinstance(self.value, list):
            return self
        key = next((key for key in keys if isinstance(self.get(key), list)), None)
        return Node([], self._key, self._parent) if key is None else self[key]

    def fields(self, *without: str) -> dict[str, Any]:
        """Return the fields of an object, except these and those that are null."""
        items = self.value.items() if isinstance(self.value, dict) else ()
        return {key: value for key, value in items if key not in without and value is not None}

    def text(self) -> str:
        """Return the value as text. An id may be written as a number, and null gives ""."""
        if isinstance(self.value, str):
            return self.value
        if self.value is None:
            return ""
        if type(self.value) is int:
            return str(self.value)
        if type(self.value) is float and self.value.is_integer():
            return str(int(self.value))
        raise self.expected("text")

    def name(self) -> str:
        if self.value is None:
            raise self.expected("a name")
        return self.text()

    def holding(self, value: Any) -> "Node":
        """Return a node with another value at the same place, such as this one's parsed text."""
        return Node(value, self._key, self._parent)

    def expected(self, what: str) -> FormatError:
        found = "nothing" if self.value is None else _KINDS.get(type(self.value), "a number")
        return FormatError(f"{self.place}: expected {what}, found {found}.")

    @property
    def place(self) -> str:
        node, path = self, ""
        while node._parent is not None:
            path = (f"[{node._key}]" if isinstance(node._key, int) else f".{node._key}") + path
            node = node._parent
        file = node._key  # noqa: SLF001
        return f"{file}, at {path.removeprefix('.')}" if path else str(file)


class Records(Node):
    """A file's lines or an archive's members, as a list whose items know their place."""

    def __init__(self, records: list[Any], places: Sequence[int | str], name: str) -> None:
        super().__init__(records, name)
        self._places = places

    def __iter__(self) -> Iterator[Node]:
        for record, place in zip(self.value, self._places, strict=True):
            yield Node(record, place if isinstance(place, str) else f"{self._key}, line {place}")
