"""Digests of what a script has run, by which the control knows that it has been edited since."""

import hashlib
from collections.abc import Iterable

from agentsim.adapters.script.script import Script

_COMMAND, _FILE = "command", "file "


def command_digest(script: Script) -> dict[str, str]:
    command = [script.module or (script.path and script.path.name), *script.args]
    return {_COMMAND: _digest(ascii(command).encode())}


def file_digests(script: Script, files: Iterable[str]) -> dict[str, str]:
    """`files` are relative to the script's folder."""
    return {_FILE + file: _digest_of_file(script, file) for file in files}


def is_edited(script: Script, logged: dict[str, str]) -> bool:
    files = (key.removeprefix(_FILE) for key in logged if key.startswith(_FILE))
    now = command_digest(script) | file_digests(script, files)
    return any(logged.get(key) != digest for key, digest in now.items())


def _digest_of_file(script: Script, file: str) -> str:
    try:
        return _digest(path.read_bytes()) if (path := script.folder / file).is_file() else ""
    except (OSError, ValueError):
        return ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
