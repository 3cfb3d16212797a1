"""Digests the parts of an agent, a mock or a function, in the same way in every process.

Each part has a name that a person can follow, such as `agent.instructions`. The user's own code is
followed to the globals, files and environment variables that it names. A library's objects are
known by their attributes, and its code by the modules that the user's code uses directly.
"""

import contextlib
import dataclasses
import datetime
import decimal
import enum
import functools
import hashlib
import inspect
import json
import os
import re
import sys
import sysconfig
import types
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from agentsim.adapters.common.survey import with_inner_code
from agentsim.adapters.frameworks import given_to_adapt
from agentsim.adapters.script.script import Script, inputs_of
from agentsim.hooks.tools import unswapped
from agentsim.recording import Readable
from agentsim.secrets.names import Kind, kind_of, secret_in, variable_holds_key

Fingerprint = dict[str, str]
"""The digest of each part, by the part's name."""
Members = Iterator[tuple[str, Any]]
"""The objects inside another, each with its name."""

_VALUES = (
    *(str, bytes, int, float, complex, type(None), type(...), enum.Enum, PurePath, range),
    *(datetime.date, datetime.timedelta, decimal.Decimal, re.Pattern),
)
_COLLECTIONS = (dict, list, tuple, deque, types.MappingProxyType)
# These packages' objects hold connections and counters, which do not decide what the agent does.
_IGNORED_PACKAGES = sys.stdlib_module_names - {"types", "collections", "argparse", "string"} | {
    *("httpx", "httpx2", "httpcore", "aiohttp", "anyio", "requests", "urllib3", "opentelemetry"),
    *("pydantic_core", "IPython", "ipykernel", "ipywidgets", "_pytest", "tqdm"),
}
_UUID = re.compile("[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
# A collection past either size is one part.
_MOST_NAMED_ITEMS, _MOST_NAMED_TEXT = 100, 2000
_MOST_VISITS = 3  # A function may be reached by several names, but also from itself.
_DEEPEST_IN_A_LIBRARY = 12
_LONGEST_NAME = 1000
_LARGEST_FILE_READ = 20_000_000


def fingerprint(roots: Mapping[str, Any]) -> Fingerprint:
    """Return a digest for each part of each of `roots`."""
    return _Walk().parts_of(roots)


def _digest(data: Any) -> str:
    text = data if isinstance(data, bytes) else ascii(data).encode()
    return hashlib.sha256(text).hexdigest()[:10]


class _Walk:
    def __init__(self) -> None:
        self._visits = Counter[int]()
        self._alive: list[object] = []  # An id is an object's own only while that object lives.
        self._digest_of_file = functools.cache(_digest_of_file)  # Many objects share a module.

    def parts_of(self, roots: Mapping[str, Any]) -> Fingerprint:
        """Walk breadth first, so that an object is named by the shortest path to it."""
        parts: Fingerprint = {}
        left = deque((name, thing, 0) for name, thing in roots.items())
        while left:
            name, thing, depth = left.popleft()
            if name in parts or (isinstance(thing, str) and _is_secret(name, thing)):
                continue
            self._visits[id(thing)] += 1
            self._alive.append(thing)
            is_new = self._visits[id(thing)] <= (_MOST_VISITS if inspect.isroutine(thing) else 1)
            if (whole := self._as_one_part(thing, is_new)) is not None:
                parts[name] = _digest(whole)
                continue
            parts[name] = _digest(_summary(thing))
            depth = 0 if _is_user_code(thing) else depth + 1
            parts |= self._external_inputs(thing, is_used_directly=depth == 1)
            if is_new and depth <= _DEEPEST_IN_A_LIBRARY and len(name) < _LONGEST_NAME:
                left.extend((inner, value, depth) for inner, value in _inside(name, thing))
        return parts

    def _as_one_part(self, thing: Any, is_new: bool) -> Any:
        """Return what stands for all of a set or a large collection, and None for any other."""
        if isinstance(thing, set | frozenset):
            return sorted(
                repr(i) if isinstance(i, _VALUES) else repr(_summary(i)) for i in list(thing)
            )
        if not isinstance(thing, _COLLECTIONS):
            return None
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # It is not plain data.
            if len(text := json.dumps(thing)) > _MOST_NAMED_TEXT:
                return text
        if len(thing) <= _MOST_NAMED_ITEMS:
            return None
        return self.parts_of(dict(_items_of("", thing))) if is_new else len(thing)

    def _external_inputs(self, thing: Any, is_used_directly: bool) -> Fingerprint:
        """Return the files and environment variables that a value or a function names."""
        parts, values = {}, [thing]
        if isinstance(thing, Script):
            parts = {f"the file {f}": self._digest_of_file(str(f)) for f in inputs_of(thing)}
        if isinstance(thing, types.FunctionType) and _is_user_code(thing):
            codes = with_inner_code(unswapped(thing).__code__)
            values = [constant for code in codes for constant in code.co_consts]
        elif is_used_directly and _package_of(thing) not in ("agentsim", *sys.stdlib_module_names):
            # The user's own package may be installed like any library.
            file = getattr(sys.modules.get(_module_of(thing)), "__file__", None)
            parts[f"the module {_module_of(thing)}"] = file and self._digest_of_file(file)
        for text in (str(value) for value in values if isinstance(value, str | PurePath)):
            if text.isupper() and text.isidentifier() and not variable_holds_key(text):
                parts[f"the environment variable {text}"] = _digest(os.environ.get(text))
            if re.fullmatch(r".{1,250}\.\w+", text):
                parts[f"the file {text}"] = self._digest_of_file(text)
        return {name: digest for name, digest in parts.items() if digest}


def _summary(thing: Any) -> Any:
    """Return what stands for `thing` itself, apart from what is inside it."""
    if isinstance(thing, _VALUES):
        return repr(thing)
    if isinstance(thing, types.FunctionType) and _is_user_code(thing):
        return _code_of(unswapped(thing).__code__), str(thing.__doc__), _annotations_of(thing)
    if isinstance(thing, _COLLECTIONS):
        return [name for name, _ in _items_of("", thing)]
    if isinstance(thing, type | types.ModuleType) or inspect.isroutine(thing):
        return getattr(thing, "__name__", None)
    if _package_of(thing) in ("numpy", "pandas"):
        return thing.to_csv() if hasattr(thing, "to_csv") else getattr(thing, "tolist", str)()
    return type(thing).__name__


def _digest_of_file(name: str) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        if (path := Path(name)).is_file():
            status = path.stat()
            is_small = status.st_size <= _LARGEST_FILE_READ
            return _digest(path.read_bytes() if is_small else (status.st_size, status.st_mtime))
    return None


def _items_of(name: str, items: Any) -> Members:
    pairs = list(items.items()) if isinstance(items, Mapping) else list(enumerate(list(items)))
    for index, (key, value) in enumerate(pairs):
        yield f"{name}[{key!r}]" if isinstance(key, _VALUES) else f"{name}[{index}]", value


def _inside(name: str, thing: Any) -> Members:
    if isinstance(thing, (*_VALUES, types.ModuleType, Readable)):
        return
    if isinstance(thing, _COLLECTIONS):
        yield from _items_of(name, thing)
    elif isinstance(thing, types.FunctionType):
        yield from _inside_function(name, thing)
    elif isinstance(thing, type):
        yield from _inside_class(thing)
    elif isinstance(thing, types.MethodType):
        yield from ((f"{name}.__func__", thing.__func__), (f"{name}.__self__", thing.__self__))
    elif isinstance(thing, functools.partial):
        yield from ((f"{name}.{p}", getattr(thing, p)) for p in ("func", "args", "keywords"))
    elif isinstance(thing, property):
        yield f"{name}.fget", thing.fget
    elif (given := given_to_adapt(thing) if _package_of(thing) == "agentsim" else None) is not None:
        yield from ((f"{name}.given", given[0]), (f"{name}.options", given[1]))
    else:
        yield from _inside_object(name, thing)


def _inside_function(name: str, function: types.FunctionType) -> Members:
    original = unswapped(function)
    for variable, cell in zip(
        original.__code__.co_freevars, original.__closure__ or (), strict=True
    ):
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield f"{name}.{variable}", cell.cell_contents
    if (wrapped := vars(function).get("__wrapped__")) is not None:
        yield f"{name}.__wrapped__", wrapped
    if not _is_user_code(function):
        return
    yield f"{name}.defaults", [*(function.__defaults__ or ()), function.__kwdefaults__]
    names = _names_in(original.__code__)
    # A module may be imported inside the function, and so be none of its globals.
    scopes = [
        function.__globals__,
        *(vars(m) for m in map(sys.modules.get, names) if _is_user_code(m)),
    ]
    for scope in scopes:
        for used in filter(scope.__contains__, names):
            value = scope[used]
            yield _global_name(scope.get("__name__"), used), value
            is_module = isinstance(value, types.ModuleType) and _is_user_code(value)
            if is_module and all(vars(value) is not known for known in scopes):
                scopes.append(vars(value))
    for kind in _classes_in(function.__annotations__):
        yield _global_name(kind.__module__, kind.__qualname__), kind


def _inside_class(kind: type) -> Members:
    for base in filter(_is_user_code, kind.__mro__):
        name = _global_name(base.__module__, base.__qualname__)
        yield f"{name}.fields", _annotations_of(base)
        yield f"{name}.__doc__", None if dataclasses.is_dataclass(base) else base.__doc__
        for attribute, value in list(vars(base).items()):
            value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            is_special = attribute.startswith(("__", "_abc"))
            if not is_special or (inspect.isfunction(value) and _is_user_code(value)):
                yield f"{name}.{attribute}", value


def _inside_object(name: str, thing: Any) -> Members:
    attributes = _attributes_of(thing)
    if "__wrapped__" in attributes:
        yield f"{name}.__wrapped__", attributes["__wrapped__"]
    if is_user_code := _is_user_code(thing):
        yield _global_name(type(thing).__module__, type(thing).__qualname__), type(thing)
    if isinstance(thing, BaseException):
        yield f"{name}.args", thing.args
    elif _package_of(thing) in _IGNORED_PACKAGES and not is_user_code:
        return
    elif "_base_url" in attributes and _package_of(thing) != "agentsim":  # It is an SDK client.
        yield f"{name}.server", str(attributes["_base_url"])
    else:
        for attribute, value in attributes.items():
            if is_user_code or not _is_incidental(attribute, value):
                yield f"{name}.{attribute}", value


def _is_incidental(attribute: str, value: Any) -> bool:
    """Return whether a library's attribute is a cache that is not yet filled, or a random id."""
    if value is None:
        return attribute.startswith("_")
    return isinstance(value, str) and _UUID.search(value) is not None and attribute.endswith("id")


def _attributes_of(thing: Any) -> dict[str, Any]:
    """Return the attributes as they are stored, so that no property runs."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        found |= object.__getattribute__(thing, "__dict__")
    for base in type(thing).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(thing)
    return found


# Code


def _code_of(code: types.CodeType) -> Any:
    """Return what the code does, without its file name and line numbers."""

    def plain(constant: Any) -> Any:
        if isinstance(constant, types.CodeType):
            return _code_of(constant)
        return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant

    constants = list(map(plain, code.co_consts))
    return code.co_name, code.co_code, code.co_names, code.co_varnames, constants


def _names_in(code: types.CodeType) -> list[str]:
    return list(dict.fromkeys(name for each in with_inner_code(code) for name in each.co_names))


def _annotations_of(thing: Any) -> str:
    return re.sub(r"0x[0-9a-fA-F]+", "", str(inspect.get_annotations(thing)))


def _classes_in(annotations: Mapping[str, Any]) -> list[type]:
    return [kind for kind in annotations.values() if isinstance(kind, type) and _is_user_code(kind)]


# Names and owners


def _global_name(module: object, name: str) -> str:
    return name if module == "__main__" else f"{module}.{name}"


def _is_secret(name: str, text: str) -> bool:
    """Return whether to skip a text. A new key is no change, and a password's digest is unsafe."""
    word = re.split(r"[.\[]", name)[-1].strip("']")
    if (kind := kind_of(word)) in (Kind.KEY, Kind.PASSWORD):
        return True
    # `SORT_KEY = "name"` is an ordinary setting.
    may_be_one = kind is not None or (word.isupper() and variable_holds_key(word))
    return may_be_one and secret_in(text, Kind.AMBIGUOUS) is not None


def _module_of(thing: Any) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, types.FunctionType):  # A decorator may have copied `__module__`.
        return str(thing.__globals__.get("__name__"))
    return str((thing if isinstance(thing, type) else type(thing)).__module__)


def _package_of(thing: Any) -> str:
    return _module_of(thing).partition(".")[0]


def _is_user_code(thing: Any) -> bool:
    """Return whether it is the user's own code, or an object of a class of theirs."""
    if _package_of(thing) == "agentsim" or _package_of(thing) in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(_module_of(thing)), "__file__", None)
    return _package_of(thing) == "__main__" or not _is_installed(str(file))


@functools.cache
def _is_installed(file: str) -> bool:
    folders = {"site-packages", "dist-packages"}
    return bool(folders & set(Path(file).parts)) or file.startswith(sysconfig.get_path("stdlib"))
