"""The providers' wire formats, as plain JSON data. Read `wire` first: it is the interface."""

from agentsim.formats.wires.anthropic import Anthropic
from agentsim.formats.wires.chat_completions import ChatCompletions
from agentsim.formats.wires.gemini import Gemini
from agentsim.formats.wires.responses import Responses
from agentsim.formats.wires.wire import Wire

WIRES: tuple[Wire, ...] = (ChatCompletions(), Responses(), Anthropic(), Gemini())


def wire_at(url: str) -> Wire | None:
    """Return the format that a POST to `url` is in, if it asks a model for a reply."""
    path = url.partition("?")[0]
    return next((wire for wire in WIRES if path.endswith(wire.endings)), None)
