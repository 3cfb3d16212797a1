"""Writing a stored response such that `hide` finds all of its secrets.

A stream may spread a secret over its events, and JSON text may spell one with escapes.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agentsim.log.values import parse_or_text
from agentsim.providers.codec import MALFORMED, Data
from agentsim.providers.framing import PRELUDE
from agentsim.providers.stored import RESPONSES
from agentsim.secrets import hide

_DATA_LINE = re.compile(r"(?:^|(?<=[\r\n]))(data: ?)([^\r\n]*)")


def with_secrets_in_sight(data: Any) -> Any:
    """Return `data`, with any response in it so written."""
    if not (isinstance(data, dict) and isinstance(data.get(RESPONSES), list)):
        return data
    try:
        responses = list(map(_in_sight, data[RESPONSES]))
    except MALFORMED:  # It is somebody else's data.
        return data
    return data if responses == data[RESPONSES] else data | {RESPONSES: responses}


def _in_sight(stored: Data) -> Data:
    if (frames := stored.get("frames")) is not None:
        # The event is the payload, or what that wraps.
        texts = _texts_in_sight([frame[len(frame) // 2] for frame in frames])
        frames = [[*f[: len(f) // 2], t, *f[3:]] for f, t in zip(frames, texts, strict=True)]
        # The rest is a frame that is cut or damaged. We cannot search it, and no SDK reads it.
        rest = stored["body"].encode(errors="surrogateescape")
        blank = rest[:PRELUDE].ljust(len(rest)).decode(errors="surrogateescape")
        return stored | {"frames": frames, "body": blank}
    if not (lines := _DATA_LINE.findall(body := stored["body"])):
        return stored | {"body": _texts_in_sight([body])[0]}
    rewritten = iter(_texts_in_sight([text for _, text in lines]))
    return stored | {"body": _DATA_LINE.sub(lambda line: line[1] + next(rewritten), body)}


def _texts_in_sight(texts: list[str]) -> list[str]:
    """Return JSON texts. Only one that has a part of a secret may be written anew."""
    events = list(map(_parsed_so_far, texts))
    fields: defaultdict[object, list[tuple[Data, str]]] = defaultdict(list)
    for path, holder, name in _text_fields(events, ()):
        fields[path].append((holder, name))
    for places in fields.values():
        pieces = [holder[name] for holder, name in places]
        if len(set(pieces)) > 1 and hide(whole := "".join(pieces)) != "".join(hide(pieces)):
            for holder, name in places:
                holder[name], whole = whole, ""
    return list(map(_text_in_sight, texts, events))


def _parsed_so_far(text: str) -> Any:
    """Return the data in JSON text, even if that is cut short, or else the text itself."""
    if not (isinstance(data := parse_or_text(text), str) and text.lstrip().startswith(("{", "["))):
        return data
    from pydantic_core import from_json

    try:
        return from_json(text.encode(errors="ignore"), allow_partial="trailing-strings")
    except ValueError:
        return text


def _text_fields(data: Any, path: tuple[object, ...]) -> Iterator[tuple[object, Data, str]]:
    """Yield each field that holds text. Those with one path may be pieces of one text."""
    if isinstance(data, list):
        for item in data:
            yield from _text_fields(item, path)
    elif isinstance(data, dict):
        index = str(data.get("index") or "")  # The pieces of parallel calls may take turns.
        for name, value in data.items():
            if isinstance(value, str):
                yield (*path, index, name), data, name
            else:
                yield from _text_fields(value, (*path, index, name))


def _text_in_sight(text: str, event: Any) -> str:
    if isinstance(event, str):
        return text
    if (hidden := hide(event)) is event and event == _parsed_so_far(text):
        return text
    if isinstance(parse_or_text(text), str):  # It stays cut short, and no shorter than it was.
        return json.dumps(hidden)[:-1].ljust(len(text.encode(errors="surrogateescape")))
    forms = (text, json.dumps(event))
    return next((f for f in forms if parse_or_text(hide(f)) == hidden), json.dumps(hidden))
