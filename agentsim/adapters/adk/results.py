"""Reads how a turn ended from ADK's events."""

from typing import Any

from google.genai import types

SESSION = "agentsim"
CONFIRM = "adk_request_confirmation"


def result_of(event: Any) -> Any:
    if event.output is not None or not (event.content and event.is_final_response()):
        return event.output
    return "".join(p.text for p in event.content.parts or () if p.text and not p.thought) or None


def confirmations_in(event: Any) -> list[types.FunctionCall]:
    return [call for call in event.get_function_calls() if call.name == CONFIRM]
