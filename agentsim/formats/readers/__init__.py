"""One small reader for each of other people's formats, chosen by a file's content."""

from collections.abc import Iterator
from typing import Protocol

from agentsim.formats.builder import RunBuilder
from agentsim.formats.nodes import Node
from agentsim.formats.readers import (
    adk,
    adk_eval,
    anthropic,
    atif,
    claude_code,
    langchain,
    livekit,
    openai_chat,
    openai_responses,
    otel_genai,
    pydantic_ai,
    swe_agent,
    tau2_bench,
    tau_bench,
)
from agentsim.formats.sources import Beside


class Reader(Protocol):
    """What each reader module has."""

    NAME: str

    def recognises(self, node: Node) -> bool:
        """Whether `node` is in this format. Never raises."""

    def read(self, node: Node, beside: Beside) -> Iterator[RunBuilder]:
        """The runs in `node`."""


# Several formats are OpenAI's chat messages with more added, so the most particular go first.
READERS: tuple[Reader, ...] = (
    tau_bench,
    tau2_bench,
    atif,
    swe_agent,
    claude_code,
    adk,
    adk_eval,
    pydantic_ai,
    langchain,
    livekit,
    openai_responses,
    anthropic,
    openai_chat,
    otel_genai,
)
