"""Reads other tools' transcripts, with one small module for each format.

`Reader`, below, says what each such module has. `wrappers` picks the reader by the data's content,
`lookalikes` names the formats that have none, and `losses` refuses a file that was not read whole.
Read the packages in this order, since each builds only on those before it: `common`, `chat`,
`frameworks`, `traces`, `coding_agents` and `benchmarks`.

A new reader goes in one of those packages, and is listed in `READERS`. It reads `Node`s, which name
their place in any error, and adds messages to a `RunBuilder`. Add a writer to
`tests/transcripts/tool_logs.py`: the fuzzing, scaling and replay tests then cover it.
"""

from collections.abc import Iterator
from typing import Protocol

from agentsim.formats.input.nodes import Node
from agentsim.formats.readers.benchmarks import inspect_ai, tau2_bench, tau_bench
from agentsim.formats.readers.chat import anthropic, openai_chat, openai_responses
from agentsim.formats.readers.coding_agents import (
    atif,
    claude_code,
    codex,
    gemini_cli,
    mini_swe_agent,
    openhands,
    swe_agent,
)
from agentsim.formats.readers.common.builder import RunBuilder
from agentsim.formats.readers.common.siblings import SiblingFiles
from agentsim.formats.readers.frameworks import adk, adk_eval, langchain, livekit, pydantic_ai
from agentsim.formats.readers.traces import har, langfuse, langsmith, otel_genai, vcr


class Reader(Protocol):
    """The interface of a reader's module."""

    NAME: str

    def recognises(self, node: Node) -> bool:
        """Return whether `node` is in this format. This never raises."""

    def read(self, node: Node, siblings: SiblingFiles) -> Iterator[RunBuilder]:
        """Yield the runs in `node`."""


# Several formats are OpenAI's chat messages with more added, so the most particular go first.
READERS: tuple[Reader, ...] = (
    vcr,
    har,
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
