"""What a model call's span takes from a span that wraps it, where it has recorded less."""

from collections.abc import Sequence

from agentsim.formats.readers.traces.span_messages import INPUT, OUTPUT
from agentsim.formats.readers.traces.spans import Span

_INPUTS = (INPUT, "gen_ai.input.", "gen_ai.prompt.", "gcp.vertex.agent.llm_request")
_OUTPUTS = (OUTPUT, "gen_ai.output", "gen_ai.completion.", "gcp.vertex.agent.llm_response")
_ENDING, _USAGE = "gen_ai.response.finish_reasons", "gen_ai.usage."


def hand_down(wrapper: Span, calls: Sequence[Span]) -> None:
    """Give the wrapper's input to the first of its calls, and its output to the last.

    Round several calls its tokens are a sum, and its content is used only where theirs is missing.
    """
    given = wrapper.attributes.fields("error", "error.type")
    for call in calls:
        withheld: tuple[str, ...] = (_USAGE,) if len(calls) > 1 else ()
        if call is not calls[0] or (len(calls) > 1 and _has(call, _INPUTS)):
            withheld += _INPUTS
        if call is not calls[-1] or (len(calls) > 1 and _has(call, _OUTPUTS)):
            withheld += (*_OUTPUTS, _ENDING)
        inherited = {key: value for key, value in given.items() if not key.startswith(withheld)}
        call.attributes = call.attributes.holding(inherited | call.attributes.fields())
        call.events = call.events or [
            event
            for event in wrapper.events
            if call is (calls[-1] if event[0] == "gen_ai.choice" else calls[0])
        ]


def _has(span: Span, prefixes: tuple[str, ...]) -> bool:
    return any(key.startswith(prefixes) and v for key, v in span.attributes.fields().items())
