"""The panel's JavaScript and CSS, each as the one text that a widget can carry."""

import hashlib
import json
from importlib.resources import files

_STATIC = files("agentsim.notebook") / "static"


def _sources(suffix: str) -> dict[str, str]:
    found = sorted(_STATIC.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in found if file.name.endswith(suffix)}


def script() -> str:
    modules = _sources(".js")
    loader, sources = modules.pop("loader.js"), json.dumps(modules)
    digest = hashlib.sha256(sources.encode()).hexdigest()[:16]
    return f'{loader}\nexport default () => load("{digest}", {sources});\n'


def stylesheet() -> str:
    return "\n".join(_sources(".css").values())
