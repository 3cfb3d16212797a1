"""What the user says of a script, checked before anything runs."""

import ast
import contextlib
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agentsim.adapters.script.folder import parts_of
from agentsim.child.loading import definitions_in, is_called
from agentsim.errors import UsageError
from agentsim.log.names import suggest
from agentsim.secrets import learn_fields

AnyPath = str | os.PathLike[str]
MESSAGE = "{message}"

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_LISTED = re.compile(rf"(?:({_DOTTED}):)?({_DOTTED})")


class Script:
    """A Python program that you can pass wherever an agent is expected.

    Each run, fork and trial is a new process in a new copy of a folder. `sim.result` is what it
    printed in that turn, and `run.world` is the `Path` of the copy, until the run is closed.

    - `path`: A file, which is run as `__main__`, or `"-m package.module"`.
    - `args`: Its arguments. `{message}` stands for the user's message. `input()` takes the next.
    - `tools`: Functions to hold besides those that a request declares, such as `"sql_engine"` or
      `"shop.db:Cart.add"`. In a dict, each key is the name that the model uses.
    - `folder`: What is copied, less `.git`, environments and caches. By default it is the script's
      own folder, or for a module, the current one.
    - `env`: Environment variables, on top of this process's. A value of None removes one.
    - `python`: Another interpreter, 3.10 or newer, in which agentsim need not be installed.
    """

    def __init__(
        self,
        path: AnyPath,
        *,
        args: Sequence[Any] = (),
        tools: Sequence[str] | Mapping[str, str] | None = None,
        folder: AnyPath | None = None,
        env: Mapping[str, Any] | None = None,
        python: AnyPath | None = None,
    ) -> None:
        given_folder = None if folder is None else _path("folder", folder).resolve()
        if given_folder is not None and not given_folder.is_dir():
            raise UsageError(f"There is no folder {given_folder}.")
        self.module = _module_in(path)
        self.path = None if self.module else _file(_path("path", path), given_folder)
        self.folder = given_folder or (self.path.parent if self.path else Path.cwd().resolve())
        self.args, self.env, self.tools = _arguments(args), _environment(env), named_tools(tools)
        self.python = None if python is None else _interpreter(python)
        learn_fields(self.env)
        self._check_tools(python_files_of(self))

    def __repr__(self) -> str:
        return f"Script({str(self.path) if self.path else f'-m {self.module}'!r})"

    def _check_tools(self, files: list[Path]) -> None:
        """A module that is not in the folder may be installed, so its tools cannot be checked."""
        for module, function, _ in listed_in(self):
            ending = f"/{module.replace('.', '/')}"
            own = [f for f in files if not module or _module_path(f).endswith(ending)]
            is_elsewhere = not own or (runs_an_installed_module(self) and not module)
            if not is_elsewhere and not any(
                is_called(name, function) for name in _defined(own, function)
            ):
                hint = suggest(function, _defined(own, ""), "functions")
                raise UsageError(f"tools= names {function!r}, which the script lacks. {hint}")


def listed_in(script: Script) -> list[tuple[str, str, str]]:
    """Return each listed tool's module, or "", its function, and the name that the model uses."""
    parts = ((given.rpartition(":"), name) for name, given in script.tools.items())
    return [(module, function, name) for (module, _, function), name in parts]


def runs_an_installed_module(script: Script) -> bool:
    top = script.folder / str(script.module).partition(".")[0]
    return script.module is not None and not (top.is_dir() or top.with_suffix(".py").is_file())


def python_files_of(script: Script) -> list[Path]:
    """It raises a UsageError if the folder is too large."""
    parts = (part.source for part in parts_of(script.folder) if part.kind == "file")
    files = [Path(source) for source in parts if source.endswith(".py")]
    return list(dict.fromkeys([*filter(None, [script.path]), *files]))


def inputs_of(script: Script) -> list[Path]:
    """Return its code, and the other files of its folder that the code or the arguments name."""
    code = python_files_of(script)
    text = "".join([*script.args, *(file.read_text("utf-8", "replace") for file in code)])
    named = set(re.findall(r"[\w.-]+", text))
    files = (Path(part.source) for part in parts_of(script.folder) if part.kind == "file")
    return [*code, *(file for file in files if file.name in named and file.suffix != ".py")]


def _module_path(file: Path) -> str:
    return file.with_suffix("").as_posix().removesuffix("/__init__")


def _defined(files: list[Path], like: str) -> list[str]:
    """Return the functions of those files that have the last word of `like`."""
    names, word = [], like.rpartition(".")[2].encode()
    for file in files:
        with contextlib.suppress(OSError):
            if word in (source := file.read_bytes()):
                try:
                    names += [name for name, _ in definitions_in(ast.parse(source))]
                except (SyntaxError, ValueError):  # It may be for a newer Python.
                    names.append(like)
    return names


def _path(name: str, given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"A Script's {name} is a path, not {given!r:.60}.")
    return Path(given).expanduser()


def _module_in(path: object) -> str | None:
    if not (isinstance(path, str) and path.strip().startswith("-m")):
        return None
    if (found := re.fullmatch(rf"-m\s*({_DOTTED})", path.strip())) is None:
        raise UsageError(f'A module is "-m package.module", with the rest in args=, not {path!r}.')
    return found[1]


def _file(path: Path, folder: Path | None) -> Path:
    for place in filter(None, [Path.cwd(), folder]):
        if (file := place / path).is_file():
            if file.suffix == ".ipynb":
                raise UsageError(f"{path} is a notebook, and a Script is a Python file.")
            return file.resolve()
    advice = " Give its arguments in args=." if ".py " in str(path) else ""
    raise UsageError(f"There is no file {path.absolute()}.{advice}")


def _arguments(args: object) -> tuple[str, ...]:
    kinds = (str, int, float, os.PathLike)
    if not isinstance(args, list | tuple) or not all(isinstance(each, kinds) for each in args):
        raise UsageError(f'args is a list, such as ["--ask", "{MESSAGE}"], not {args!r:.60}.')
    return tuple(os.fspath(each) if isinstance(each, os.PathLike) else str(each) for each in args)


def _environment(env: object) -> dict[str, str | None]:
    if not isinstance(env, Mapping | None) or not all(isinstance(key, str) for key in env or ()):
        raise UsageError("env is a dict of environment variables, by name.")
    return {name: None if value is None else str(value) for name, value in (env or {}).items()}


def named_tools(tools: object) -> dict[str, str]:
    """Return the functions of `tools=` by the names that the model uses."""
    if not isinstance(tools, Mapping | list | tuple | None):
        raise UsageError(f"tools is a list of names, or a dict of them, not {tools!r:.60}.")
    named: dict[str, str] = {}
    pairs = tools.items() if isinstance(tools, Mapping) else ((None, t) for t in tools or ())
    for key, given in pairs:
        if not (isinstance(given, str) and _LISTED.fullmatch(given)):
            raise UsageError(
                f'A script\'s tool is named by text, such as "search" or "shop.db:Cart.add", '
                f"not {given!r:.60}."
            )
        name = re.split("[:.]", given)[-1] if key is None else str(key)
        if named.setdefault(name, given) != given:
            raise UsageError(f"Two tools are called {name!r}. Give a dict with a name for each.")
    return named


def _interpreter(python: AnyPath) -> str:
    """A link is not followed, as an environment's Python is one."""
    given = _path("python", python)
    places = [given / "bin/python", given / "Scripts/python.exe"] if given.is_dir() else [given]
    if (found := next(filter(None, map(shutil.which, map(str, places))), None)) is None:
        raise UsageError(f"There is no Python at {given}.")
    return os.path.abspath(found)
