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
    codex,
    gemini_cli,
    inspect_ai,
    langchain,
    langfuse,
    langsmith,
    livekit,
    mini_swe_agent,
    openai_chat,
    openai_responses,
    openhands,
    otel_genai,
    pydantic_ai,
    swe_agent,
    tau2_bench,
    tau_bench,
    vcr,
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
    vcr,
    inspect_ai,
    langfuse,
    langsmith,
    codex,
    gemini_cli,
    tau_bench,
    tau2_bench,
    atif,
    swe_agent,
    mini_swe_agent,
    openhands,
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
