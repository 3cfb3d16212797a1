"""The model's settings, and one call of it through the SDK."""

import functools
import json
import os
import re
import ssl
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from agentsim.agents.models import ServedModel
from agentsim.agents.openai.credentials import OPENAI, drop_untrusted_headers, is_trusted
from agentsim.agents.openai.json_calls import JsonCalls
from agentsim.agents.openai.native_calls import NativeCalls
from agentsim.agents.openai.replies import ReplyReader
from agentsim.engine.outages import is_outage
from agentsim.errors import KeyMissing, ModelError, UsageError, describe
from agentsim.extras import import_extra
from agentsim.log.chat import Chat
from agentsim.log.replies import Reply
from agentsim.log.values import NotPlainError, as_text, copy_plain, shorten
from agentsim.secrets import remember

_KEY = "OPENAI_API_KEY"
_NOT_OPTIONS = ("api_key", "messages", "model", "stream", "tools")
_SHORTEST_KEY = 8  # Local servers are given words such as "ollama", which are no secret.
_MASKED_KEY = re.compile(r"[\w-]*\*{4,}[\w-]*")


class OpenAIModel(ServedModel):
    """The model `name` on OpenAI, or on the compatible server at `base_url`.

    The key is read at each call from the environment variable `api_key_env`; with None, no key is
    sent. By default that is `OPENAI_API_KEY` for OpenAI and for the server at `OPENAI_BASE_URL`,
    and any other server gets none. `tool_calls="json"` gets calls through a JSON schema, from a
    model that makes no native ones. `options` are further fields of each request, such as
    `temperature`.

    `base_url` is by default `OPENAI_BASE_URL`, else OpenAI's, and usually ends in `/v1`. `timeout`
    is the seconds that the server may stay silent in each attempt, and `max_retries` the SDK's
    retries after a 429, a 5xx, a timeout or a failure to connect. None in `options` removes a
    field: `{"stream_options": None}` suits a server that refuses it.

    The key is not stored, so the model can be sent to Dask workers, which need the variable too.
    If a server echoes it, it is hidden in errors, and in all that is saved or shown.

    In the JSON mode, the tools are described in the system message, the server has to support
    `json_schema`, and there are no parallel calls.

    If the server:

    - Refuses, times out, or cuts the stream: The call fails with `ModelError`, and is pending
      again. No part of a cut reply is logged or run.
    - Stops at the token limit: The text so far is the reply. With no text, `ModelError`.
    - Sends a call with no id, or two with one id: Ids are generated.
    - Sends `arguments` as an object: Accepted.
    - Sends `arguments` as `""`: Read as `{}`.
    - Sends `arguments` that are broken JSON, or no object: The tool does not run, and the model
      gets an error that quotes them. Later requests carry `{}` in their place; the log keeps the
      original.

    A tool name that the API does not allow, such as `files.read`, is changed in the request and
    changed back in the reply. Images are not sent. A reply's reasoning and signatures go back to
    the model and server that gave them, and to no other.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key_env: str | None = "auto",
        tool_calls: Literal["native", "json"] = "native",
        stream: bool = True,
        timeout: float = 120.0,
        max_retries: int = 2,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise UsageError("OpenAIModel needs the name of a model, as text.")
        if base_url is not None:
            _check_url(base_url, "base_url")
        if api_key_env is not None and not re.fullmatch("auto|[A-Z_][A-Z0-9_]*", str(api_key_env)):
            raise UsageError(
                f"api_key_env is the name of an environment variable, such as {_KEY}, not a key."
            )
        if tool_calls not in ("native", "json"):
            raise UsageError(f'tool_calls must be "native" or "json", not {tool_calls!r:.40}.')
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r:.40}.")
        if not (isinstance(max_retries, int) and max_retries >= 0):
            raise UsageError(f"max_retries must be a whole number, not {max_retries!r:.40}.")
        self.name, self._base_url, self._api_key_env = name, base_url, api_key_env
        self._calls_in_json = tool_calls == "json"
        self._stream, self._timeout, self._max_retries = bool(stream), timeout, max_retries
        self.options = _checked_options(options)
        import_extra("openai", "openai")

    async def __call__(self, chat: Chat) -> Reply:
        base_url = self._base_url or os.environ.get("OPENAI_BASE_URL") or None
        if base_url is not None:
            _check_url(base_url, "OPENAI_BASE_URL")
        key = self._key(base_url)
        import_extra("openai", "openai")  # This may be a copy, on another machine.
        server = urlsplit(base_url).netloc if base_url else "OpenAI"
        source = f"{self.name} at {server}"
        call_style = (
            JsonCalls(chat, self.options)
            if self._calls_in_json
            else NativeCalls(chat, self.options, source)
        )
        body = self._body(call_style.fields())
        reader = ReplyReader(source, call_style.on_text)
        try:
            await self._ask(base_url, key, body, reader)
            return call_style.read(reader.reply())
        except Exception as error:
            problem = _without_key(self._explain(error, base_url), key)
            is_provider_fault = is_outage(error)
        # Raised out here, so that the SDK's error, which may quote the key, is not chained to it.
        raise ModelError(f"{source}: {shorten(problem, 600)}", is_outage=is_provider_fault)

    def __repr__(self) -> str:
        where = f" at {urlsplit(self._base_url).netloc}" if self._base_url else ""
        return f"<OpenAIModel {self.name!r}{where}>"

    def _variable(self, base_url: str | None) -> str | None:
        if self._api_key_env != "auto":
            return self._api_key_env
        return _KEY if is_trusted(base_url or OPENAI) else None

    def _key(self, base_url: str | None) -> str:
        variable = self._variable(base_url)
        key = os.environ.get(variable, "").strip() if variable else ""
        if not key and (base_url is None or variable not in (None, _KEY)):
            raise KeyMissing(
                f"Set the environment variable {variable or _KEY} to your key. "
                "For a local server that needs none, give base_url= and no api_key_env."
            )
        if not (key.isascii() and key.isprintable()):
            raise KeyMissing(f"The key in {variable} has a character that no key can have.")
        remember(key)
        return key

    def _body(self, fields: dict[str, Any]) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.name}
        if self._stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        body = {name: value for name, value in (body | fields).items() if value is not None}
        # Half a surrogate pair, once in the history, would fail every later request.
        encodable: dict[str, Any] = json.loads(as_text(body).encode(errors="replace"))
        return encodable

    async def _ask(
        self, base_url: str | None, key: str, body: dict[str, Any], reader: ReplyReader
    ) -> None:
        import openai

        # The SDK may have another Authorization from the environment, which is OpenAI's too.
        headers: dict[str, Any] = {"Authorization": f"Bearer {key}" if key else openai.omit}
        if key and is_trusted(base_url or OPENAI):
            headers = {}
        # A client is bound to its event loop and has to be closed, so each call has its own.
        async with openai.AsyncOpenAI(
            api_key=key or "unused",
            base_url=base_url or OPENAI,
            timeout=openai.Timeout(self._timeout, connect=min(self._timeout, 10.0)),
            max_retries=self._max_retries,
            http_client=openai.DefaultAsyncHttpxClient(
                verify=_certificates(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")),
                event_hooks={"request": [drop_untrusted_headers]},
            ),
        ) as client:
            # Plain JSON, not the SDK's types: compatible servers do not keep to them.
            chunks = await client.post(
                "/chat/completions",
                body=body,
                options={"headers": headers},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with chunks:
                response = chunks.response
                if self._stream and "json" not in response.headers.get("content-type", ""):
                    async for chunk in chunks:
                        reader.add(chunk)
                else:
                    reader.add(json.loads(await response.aread()))

    def _explain(self, error: Exception, base_url: str | None) -> str:
        import openai

        if isinstance(error, openai.APIStatusError):
            said = error.body.get("message") if isinstance(error.body, dict) else None
            text = f"HTTP {error.status_code}: {as_text(said or error.body or 'no reason given')}"
            if error.status_code != 401:
                return text
            if (variable := self._variable(base_url)) is None:
                return f"no key was sent. Name the variable that has it in api_key_env. {text}"
            return f"the key in {variable} is missing or wrong. {text}"
        if isinstance(error, openai.APITimeoutError):
            return f"timed out (timeout={self._timeout:g} seconds)."
        if isinstance(error, openai.APIConnectionError):
            return f"the connection failed or was cut ({describe(error.__cause__ or error)})."
        if isinstance(error, json.JSONDecodeError):
            return "the answer is not JSON. Is base_url right? It usually ends in /v1."
        return str(error) if isinstance(error, ModelError | openai.APIError) else describe(error)


@functools.cache
def _certificates(*_sources: str | None) -> ssl.SSLContext:
    """Return a cached SSL context. Loading one is slow, and blocks every simulator on the loop."""
    import httpx2

    return httpx2.create_ssl_context()


def _without_key(text: str, key: str) -> str:
    """Hide the key in `text`, even if it is too short for `hide` or is partly masked."""
    text = text.replace(key, "[hidden]") if len(key) >= _SHORTEST_KEY else text
    return _MASKED_KEY.sub("[hidden]", text)


def _check_url(url: object, source: str) -> None:
    if not isinstance(url, str) or not re.match(r"https?://[^/?#\s]+(/|$)", url):
        raise UsageError(f'{source} must be a URL such as "http://localhost:11434/v1".')
    if "@" in url.split("/")[2]:
        raise UsageError(f"{source} must hold no credentials. Put the key in the environment.")


def _checked_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        checked: dict[str, Any] = copy_plain(dict({} if options is None else options))
    except (NotPlainError, TypeError, ValueError):
        raise UsageError(
            'options must be a dict of JSON data, such as {"temperature": 0}.'
        ) from None
    for name in _NOT_OPTIONS:
        if name in checked:
            raise UsageError(f"options cannot set {name!r}: OpenAIModel sees to that itself.")
    if checked.get("n", 1) != 1:
        raise UsageError("options cannot set 'n': a model call has one reply.")
    return checked
