"""Generates Python source that imports or rebuilds an agent in another process."""

import dataclasses
import keyword
import math
import os
import site
import sys
import sysconfig
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from agentsim.adapters.frameworks import given_to_adapt
from agentsim.adapters.script.script import Script
from agentsim.agents.agent import Agent, AgentTool
from agentsim.agents.tools import Tool, body_of
from agentsim.errors import UsageError, describe
from agentsim.experiments.sweeps import makes_an_agent
from agentsim.log.values import capture
from agentsim.secrets import hide
from agentsim.simulator.sandbox import Sandbox

_INSTALLED = [
    Path(folder).resolve()
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
    )
]
_ADVICE = (
    'Put the agent, or a function that makes it, in a module and give agent="module:name". '
    "A test cannot import from a notebook."
)


class Imports:
    """The imports that generated code needs, each under a name of its own."""

    def __init__(self, reserved: set[str], here: Path) -> None:
        self.here = here
        """The folder of the generated file."""
        self._taken = set(reserved)
        self._names: dict[tuple[str, str], str] = {}

    def name(self, module: str, attribute: str) -> str:
        parts = [*module.split("."), attribute]
        if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
            raise UsageError(f"Cannot import {attribute!r} from {module!r}. {_ADVICE}")
        if (module, attribute) not in self._names:
            # pytest would collect an imported name that looks like a test.
            alias = f"_{attribute}" if attribute.lower().startswith("test") else attribute
            while alias in self._taken:
                alias += "_"
            self._taken.add(alias)
            self._names[module, attribute] = alias
        return self._names[module, attribute]

    def folders(self) -> list[Path]:
        """Return the folders that the modules are imported from, except for installed modules."""
        found = []
        for package in sorted({module.partition(".")[0] for module, _ in self._names}):
            module = sys.modules.get(package)
            place = next(iter(getattr(module, "__path__", ())), getattr(module, "__file__", None))
            folder = Path(place).resolve().parent if place and package != "agentsim" else None
            if folder and not any(map(folder.is_relative_to, _INSTALLED)):
                found.append(folder)
        return list(dict.fromkeys(found))

    def lines(self) -> list[str]:
        by_module: dict[str, list[str]] = {}
        for (module, attribute), alias in sorted(self._names.items()):
            spelled = attribute if alias == attribute else f"{attribute} as {alias}"
            by_module.setdefault(module, []).append(spelled)
        return [f"from {module} import {', '.join(names)}" for module, names in by_module.items()]


def from_reference(reference: object, imports: Imports) -> str:
    """Return source for "module:name", which names an agent or a function that makes one."""
    if not isinstance(reference, str) or ":" not in reference or reference.startswith("__main__:"):
        raise UsageError(f"Cannot use agent={reference!r:.80}. {_ADVICE}")
    name = imports.name(*reference.split(":", 1))
    try:
        found = resolve_name(reference)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"Cannot import {reference!r}: {describe(error)}") from error
    return f"{name}()" if makes_an_agent(found) else name


def with_options(source: str, agent: object, imports: Imports) -> str:
    """Wrap `source` in a call to `adapt`, with the options that `agent` was given."""
    _, options = given_to_adapt(agent) or (None, {})
    spelled = [_keyword_source(name, value, name, imports) for name, value in options.items()]
    return f"{imports.name('agentsim', 'adapt')}({', '.join([source, *spelled])})"


def _keyword_source(name: str, value: Any, option: str, imports: Imports) -> str:
    return f"{name}={_value_source(_unless_secret(name, value, option), option, imports)}"


def _unless_secret(name: object, value: Any, option: str) -> Any:
    """Return `value`, but refuse a secret: the agent would run with its placeholder."""
    if isinstance(value, str) and hide({name: value}) != {name: value}:
        raise UsageError(f"The test would have a secret from {option!r} in its source. {_ADVICE}")
    return value


def _value_source(value: Any, option: str, imports: Imports) -> str:
    _unless_secret("", value, option)
    if (
        value is None
        or type(value) in (str, int, bool)
        or (type(value) is float and math.isfinite(value))
    ):
        return repr(value)
    if value and (name := _import_of(value, imports)) is not None:
        return name
    if type(value) in (list, tuple):
        return f"[{', '.join(_value_source(item, option, imports) for item in value)}]"
    if type(value) is dict:
        pairs = []
        for key, item in value.items():
            key_source = _value_source(key, option, imports)
            item_source = _value_source(_unless_secret(key, item, option), option, imports)
            pairs.append(f"{key_source}: {item_source}")
        return f"{{{', '.join(pairs)}}}"
    if dataclasses.is_dataclass(value) and (kind := _import_of(type(value), imports)):
        fields = [
            f
            for f in dataclasses.fields(value)
            if f.init and getattr(value, f.name) is not f.default
        ]
        given = (_keyword_source(f.name, getattr(value, f.name), option, imports) for f in fields)
        return f"{kind}({', '.join(given)})"
    raise UsageError(f"No module has the {type(value).__name__} in adapt({option}=...). {_ADVICE}")


def from_object(agent: object, imports: Imports, outer: tuple[object, ...] = ()) -> str:
    """Import `agent` if a module has it. Otherwise rebuild it from its tools, with no model."""
    if (name := _import_of(agent, imports)) is not None:
        return name
    if isinstance(agent, Script):
        return _script_source(agent, imports)
    if isinstance(agent, Sandbox):
        return f"{imports.name('agentsim', 'Sandbox')}({from_object(agent.make, imports)})"
    if (given := given_to_adapt(agent)) is not None:
        return with_options(from_object(given[0], imports), agent, imports)
    if not isinstance(agent, Agent) or agent in outer:
        raise UsageError(f"No module has this agent. {_ADVICE}")
    outer = (*outer, agent)
    parts = [f"{imports.name('agentsim', 'HumanModel')}()", f"name={agent.name!r}"]
    if agent.instructions:
        parts.append(f"instructions={hide(agent.instructions)!r}")
    parts.append(f"tools=[{', '.join(_tool_source(item, imports, outer) for item in agent.tools)}]")
    if agent.handoffs:
        others = (from_object(other, imports, outer) for other in agent.handoffs)
        parts.append(f"handoffs=[{', '.join(others)}]")
    return f"{imports.name('agentsim', 'Agent')}({', '.join(parts)})"


def _script_source(script: Script, imports: Imports) -> str:
    def place(path: Path | str) -> str:
        return f"Path(__file__).parent / {Path(os.path.relpath(path, imports.here)).as_posix()!r}"

    parts = [place(script.path) if script.path else repr(f"-m {script.module}")]
    for option in ("args", "tools", "env"):
        if value := getattr(script, option):
            parts.append(f"{option}={_value_source(value, option, imports)}")
    if script.path is None or script.folder != script.path.parent:
        parts.append(f"folder={place(script.folder)}")
    if script.python is not None:
        parts.append(f"python={place(script.python)}")
    return f"{imports.name('agentsim', 'Script')}({', '.join(parts)})"


def _tool_source(item: Any, imports: Imports, outer: tuple[object, ...]) -> str:
    if (name := _import_of(item, imports)) is not None:
        return name
    function = item.function if isinstance(item, Tool) else item
    options = {}
    if isinstance(item, Tool):
        usual = (
            item.agent.name if isinstance(item, AgentTool) else getattr(function, "__name__", None)
        )
        given = {
            "name": item.name != usual and item.name,
            "description": item.description != _usual_description(item) and item.description,
            "timeout": item.timeout,
            "parameters": capture(body_of(item).given_schema),
        }
        options = {key: value for key, value in hide(given).items() if value}
    spelled = [f"{key}={value!r}" for key, value in options.items()]
    if isinstance(item, AgentTool):
        return f"{from_object(item.agent, imports, outer)}.as_tool({', '.join(spelled)})"
    if (name := _import_of(function, imports)) is None:
        raise UsageError(f"No module has the tool {item!r}. {_ADVICE}")
    return f"{imports.name('agentsim', 'tool')}({', '.join([name, *spelled])})" if spelled else name


def _usual_description(item: Tool) -> str:
    if isinstance(item, AgentTool):
        return item.agent.as_tool().description
    return Tool(item.function, name=item.name, parameters=body_of(item).given_schema).description


def _import_of(thing: object, imports: Imports) -> str | None:
    return None if (place := place_of(thing)) is None else imports.name(*place)


def place_of(thing: object) -> tuple[str, str] | None:
    """Return the module that defines `thing`, or else the first that has it, and its name there."""
    home = getattr(getattr(thing, "function", thing), "__module__", None)
    for module in dict.fromkeys([home, *sys.modules]):
        if module and module not in ("__main__", "__mp_main__", "builtins"):
            for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
                if value is thing and name.isidentifier() and name.strip("_"):
                    return module, name
    return None
