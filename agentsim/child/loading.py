"""Running the script as Python would, and acting on its modules as they are loaded."""

import ast
import builtins
import importlib.machinery
import os
import runpy
import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

from agentsim.effects import stack
from agentsim.hooks.patching import Patch, apply

_HOLD = "__agentsim_hold__"


class Loading:
    """`listed` has the tools that are named in `tools=`: each one's module, function and name.

    A script may call a function as soon as it has defined it, so those get a decorator of ours.
    """

    def __init__(self, listed: list[list[str]], hold: Callable[[str, Any], Any]) -> None:
        self._listed = listed
        self._hooks: dict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)
        loader, why = importlib.machinery.SourceFileLoader, "A library is hooked when it is loaded."
        patches = [Patch(loader, "exec_module", self._exec_module, lambda: True, why)]
        if listed:
            setattr(builtins, _HOLD, lambda name: lambda function: hold(name, function))
            why = "A listed tool is held from when it is defined."
            patches.append(Patch(loader, "get_code", self._get_code, lambda: True, why))
        apply(patches)

    def after_import(self, hook: Callable[[ModuleType], None], name: str) -> None:
        if name in sys.modules:
            hook(sys.modules[name])
        else:
            self._hooks[name].append(hook)

    def run(self, path: str | None, module: str | None) -> None:
        """Run a file or a module as `__main__`."""
        self._boot, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        names = vars(sys.modules["__main__"])
        names["__builtins__"] = builtins
        if path is None:
            runpy._run_module_as_main(module)  # type: ignore[attr-defined]  # noqa: SLF001
            return
        loader = importlib.machinery.SourceFileLoader("__main__", path)
        names.update(__file__=path, __cached__=None, __loader__=loader)
        source, stem = loader.get_data(path), os.path.splitext(os.path.basename(path))[0]
        code = self._with_tools_held(source, path, ("__main__", stem))
        exec(code or compile(source, path, "exec", dont_inherit=True), names)  # noqa: S102

    def _exec_module(self, _: object, original: Any, loader: Any, module: ModuleType) -> None:
        original(loader, module)
        for hook in self._hooks.pop(module.__name__, ()):
            hook(module)

    def _get_code(self, _: object, original: Any, loader: Any, name: str) -> Any:
        is_named = any(module == name for module, _, _ in self._listed)
        if is_named or stack.is_the_users_file(loader.path):
            code = self._with_tools_held(loader.get_data(loader.path), loader.path, (name,))
            if code is not None:
                return code
        return original(loader, name)

    def _with_tools_held(self, source: bytes, path: str, names: tuple[str, ...]) -> CodeType | None:
        """Return the file's code, or None if it defines no listed tool."""
        listed = [each for each in self._listed if each[0] in ("", *names)]
        if not any(function.rpartition(".")[2].encode() in source for _, function, _ in listed):
            return None
        tree = ast.parse(source, path)
        for qualified, definition in definitions_in(tree):
            for name in (name for _, wanted, name in listed if is_called(qualified, wanted)):
                mark = ast.Call(ast.Name(_HOLD, ast.Load()), [ast.Constant(name)], [])
                definition.decorator_list.append(ast.copy_location(mark, definition))
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


class OwnModules:
    """The files of the script's folder that it has loaded as code."""

    def __init__(self, users_folder: str) -> None:
        self._folders = os.path.join(os.getcwd(), ""), os.path.join(users_folder, "")
        self._seen: dict[str, object] = {}

    def take_new(self) -> list[str]:
        if len(sys.modules) == len(self._seen):
            return []
        old, self._seen = self._seen, dict(sys.modules.copy())
        new = (each for name, each in self._seen.items() if old.get(name) is not each)
        files = (vars(each).get("__file__") for each in new if type(each) is ModuleType)
        return [
            file.removeprefix(folder).replace(os.sep, "/")
            for file in files
            for folder in self._folders
            if isinstance(file, str) and file.startswith(folder) and stack.is_the_users_file(file)
        ]


def definitions_in(node: ast.AST, prefix: str = "") -> list[tuple[str, Any]]:
    """Return each `def` with its dotted name."""
    found: list[tuple[str, Any]] = []
    for inner in ast.iter_child_nodes(node):
        if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef):
            found.append((prefix + inner.name, inner))
        if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found += definitions_in(inner, f"{prefix}{inner.name}.")
        elif not isinstance(inner, ast.expr):
            found += definitions_in(inner, prefix)
    return found


def is_called(qualified: str, wanted: str) -> bool:
    return f".{qualified}".endswith(f".{wanted}")
