"""The one place where a fork's text, settings or model are put into a provider's request."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentsim.errors import UsageError
from agentsim.providers.codec import MALFORMED, Codec, Data, cannot_change
from agentsim.providers.editing import TextEdit, edited_descriptions, edited_item, edited_text

_BLAMES_THINKING = re.compile(
    rb"different conversation|block_binding|thinking.{0,80}signature|signature.{0,80}thinking", re.I
)


class RequestChange(NamedTuple):
    """None leaves that part as it is."""

    instructions: str | None
    model: str | None
    message_edit: TextEdit | None
    tool_edit: TextEdit | None
    settings: Mapping[str, Any] | None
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
        if change.settings:
            body = codec.with_settings(body, change.settings)
        if not change.is_by_framework:
            body = _edited(codec, body, change)
        if change.instructions is not None:
            if not change.is_by_framework:
                body = codec.with_instructions(body, change.instructions)
            elif not change.instructions.strip():
                body = codec.without_blank_instructions(url, body)
            codec.check_instructions(url, body, change.had_instructions)
        if change.instructions is not None or change.message_edit or change.tool_edit:
            body, betas = codec.fit_for_new_text(url, body)
            second_try = codec.without_signed_thinking(body)
    except UsageError:
        raise
    except MALFORMED as error:
        raise cannot_change("that change", "it is not in its provider's form") from error
    return ChangedRequest(url, body, betas, None if second_try == body else second_try)


def _edited(codec: Codec, body: Data, change: RequestChange) -> Data:
    if (edit := change.tool_edit) and codec.tools_field in body:
        body = body | {codec.tools_field: edited_descriptions(body[codec.tools_field], edit)}
    if (edit := change.message_edit) and (items := body.get(codec.items_field)):
        if isinstance(items, list):
            items = [edited_item(item, edit) for item in items]
        else:
            items = edited_text(items, edit) if isinstance(items, str) else edited_item(items, edit)
        body = body | {codec.items_field: items}
    return body


def refuses_thinking(error_body: bytes) -> bool:
    return _BLAMES_THINKING.search(error_body) is not None
