"""One codec for each provider's API, on plain JSON data and bytes. Nothing here has I/O.

Read `codec` first: it is the interface. The transport, `OpenAIModel` and the reader of cassettes
all read replies through `reading`. A request is read in `requests`, and changed in `changing`,
with `editing` and `settings`.
"""

from typing import Any

from agentsim.providers.anthropic import Anthropic
from agentsim.providers.chat_completions import ChatCompletions
from agentsim.providers.codec import Codec, path_of
from agentsim.providers.converse import Converse
from agentsim.providers.gemini import Gemini
from agentsim.providers.interactions import Interactions
from agentsim.providers.responses import Responses

CODECS: tuple[Codec, ...] = (
    ChatCompletions(),
    Responses(),
    Anthropic(),
    Gemini(),
    Converse(),
    Interactions(),
)


def codec_at(url: str) -> Codec | None:
    """Return the codec of the API whose requests for a reply go to such an address."""
    path = path_of(url)
    return next((codec for codec in CODECS if path.endswith(codec.endings)), None)


def codec_for(url: str, body: Any) -> Codec | None:
    """Do as `codec_at`, and check the body too, as some other service may have such a path."""
    codec = codec_at(url)
    return codec if codec and isinstance(body, dict) and codec.is_request(url, body) else None
