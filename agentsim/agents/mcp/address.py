"""Where an MCP server is: a command to run, or a URL."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from agentsim.agents.mcp.secrets import SecretSettings
from agentsim.errors import UsageError
from agentsim.secrets import learn, learn_request

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class ServerCommand:
    words: tuple[str, ...]
    cwd: str | None
    settings: SecretSettings
    """The command's environment variables."""

    @property
    def name(self) -> str:
        """The program and its script. Other arguments may hold a password."""
        script = [word for word in self.words[1:2] if word[:1] != "-" and "://" not in word]
        return " ".join(map(os.path.basename, [self.words[0], *script]))

    def learn_secrets(self) -> None:
        flags = zip(self.words, self.words[1:], strict=False)
        options = [{flag: value} for flag, value in flags if flag.startswith("--")]
        learn([self.words, options, {"env": self.settings.filled()}])


@dataclass(frozen=True, repr=False)
class ServerUrl:
    url: str
    settings: SecretSettings
    """The headers of each request."""

    @property
    def name(self) -> str:
        return self.url.partition("?")[0]

    def learn_secrets(self) -> None:
        learn_request(self.url, self.settings.filled())


def address_of(
    server: str | Sequence[StrPath],
    env: Mapping[str, str] | None,
    cwd: StrPath | None,
    headers: Mapping[str, str] | None,
) -> ServerCommand | ServerUrl:
    if isinstance(server, str) and server.lower().startswith(("http://", "https://")):
        if env is not None or cwd is not None:
            raise UsageError("env= and cwd= are for a command. A URL takes headers=.")
        _check_url(server)
        return ServerUrl(server, SecretSettings.checked("headers", headers))
    is_list = isinstance(server, list | tuple) and len(server) > 0
    if not is_list or not all(isinstance(word, str | os.PathLike) for word in server):
        raise UsageError(
            'An MCP server is a command as a list of text, such as ["python", "server.py"], '
            "or a URL that starts with http:// or https://."
        )
    if headers is not None:
        raise UsageError("headers= is for a URL. A command takes env=.")
    if cwd is not None and not (isinstance(cwd, str | os.PathLike) and os.path.isdir(cwd)):
        raise UsageError(f"cwd must be a folder that exists, not {cwd!r:.200}.")
    folder = None if cwd is None else os.path.abspath(cwd)
    words = tuple(os.fspath(word) for word in server)
    return ServerCommand(words, folder, SecretSettings.checked("env", env))


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("The MCP server's URL has no valid host and port.")
    if "@" in parts.netloc:
        raise UsageError("Give credentials in headers=, where they stay hidden, not in the URL.")
