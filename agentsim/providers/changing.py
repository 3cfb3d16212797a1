"""The one place where a fork's instructions or model are put into a provider's request."""

import re
from typing import NamedTuple

from agentsim.errors import UsageError
from agentsim.providers.codec import MALFORMED, Codec, Data, cannot_change

_BLAMES_THINKING = re.compile(
    rb"different conversation|block_binding|thinking.{0,80}signature|signature.{0,80}thinking", re.I
)


class RequestChange(NamedTuple):
    """None leaves that part as it is."""

    instructions: str | None
    model: str | None
    had_instructions: bool
    """Whether the program's own request had any."""
    is_by_framework: bool = False
    """Whether a framework has made the request from the new values, as it would for any model."""


class ChangedRequest(NamedTuple):
    url: str
    body: Data
    betas: list[str]
    """What it needs in Anthropic's header of that name."""
    second_try: Data | None
    """The body to send if the server `refuses_thinking`. Only some models and accounts do."""


def changed(codec: Codec, url: str, body: Data, change: RequestChange) -> ChangedRequest:
    """Return a request that its provider takes. Raise UsageError if there is none."""
    betas: list[str] = []
    second_try = None
    try:
        if change.model is not None:
            # A framework has read the name by its own rules, as to take "openai:" off it.
            name = codec.sent(url, body).model if change.is_by_framework else None
            url, body = codec.with_model(url, body, name or change.model)
        if change.instructions is not None:
            if not change.is_by_framework:
                body = codec.with_instructions(body, change.instructions)
            body, betas = codec.fit_for_instructions(url, body, change.had_instructions)
            second_try = codec.without_signed_thinking(body)
    except UsageError:
        raise
    except MALFORMED as error:
        raise cannot_change("that change", "it is not in its provider's form") from error
    return ChangedRequest(url, body, betas, None if second_try == body else second_try)


def refuses_thinking(error_body: bytes) -> bool:
    return _BLAMES_THINKING.search(error_body) is not None
