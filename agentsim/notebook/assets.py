"""The panel's JavaScript and CSS, each as the one text that a widget can carry."""

import hashlib
import json
from importlib.resources import files

_STATIC = files("agentsim.notebook") / "static"
_GALLERY = ("gallery.js", "gallery.css")


def _read(name: str) -> str:
    return (_STATIC / name).read_text("utf-8")


def _sources(suffix: str) -> dict[str, str]:
    found = sorted(_STATIC.iterdir(), key=lambda file: file.name)
    names = (file.name for file in found if file.name not in _GALLERY)
    return {name: _read(name) for name in names if name.endswith(suffix)}


def as_literal(data: object) -> str:
    """Return `data` as JSON that cannot end the script element that it is in."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _loading(entry: str, modules: dict[str, str]) -> tuple[str, str]:
    loader, sources = modules.pop("loader.js"), as_literal(modules)
    digest = hashlib.sha256(sources.encode()).hexdigest()[:16]
    return loader, f'load("{digest}", {sources}, "{entry}")'


def _widget_script(entry: str, modules: dict[str, str]) -> str:
    return "{}\nexport default () => {};\n".format(*_loading(entry, modules))


def script() -> str:
    return _widget_script("main.js", _sources(".js"))


def reader_script() -> str:
    return "{}\n{};\n".format(*_loading("reader.js", _sources(".js")))


def stylesheet() -> str:
    return "\n".join(_sources(".css").values())


def gallery_script() -> str:
    names = ("loader.js", "dom.js", "gallery.js")
    return _widget_script("gallery.js", {name: _read(name) for name in names})


def gallery_stylesheet() -> str:
    return _read("gallery.css")
