"""The panel's JavaScript and CSS, each as the one text that a widget can carry."""

import hashlib
import json
from importlib.resources import files

_STATIC = files("agentsim.notebook") / "static"


def _sources(suffix: str) -> dict[str, str]:
    found = sorted(_STATIC.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in found if file.name.endswith(suffix)}


def as_literal(data: object) -> str:
    """Return `data` as JSON that cannot end the script element that it is in."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _loading(entry: str) -> tuple[str, str]:
    modules = _sources(".js")
    loader, sources = modules.pop("loader.js"), as_literal(modules)
    digest = hashlib.sha256(sources.encode()).hexdigest()[:16]
    return loader, f'load("{digest}", {sources}, "{entry}")'


def script() -> str:
    return "{}\nexport default () => {};\n".format(*_loading("main.js"))


def reader_script() -> str:
    return "{}\n{};\n".format(*_loading("reader.js"))


def stylesheet() -> str:
    return "\n".join(_sources(".css").values())
