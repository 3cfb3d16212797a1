"""An output in a log, as the result that an agent is given."""

from typing import Any

from agentsim.engine.call import FunctionCall
from agentsim.engine.gate import Gate
from agentsim.engine.targets import ToolResult
from agentsim.errors import Refusal
from agentsim.log import exceptions
from agentsim.log.events import Event, Source, is_as_told
from agentsim.log.results import JSON_TEXT, KeptResult, ResultLost, Tag, rebuilt_result
from agentsim.log.values import capture

_OF_THE_RESULT = (
    *("output", "output_text", "value_type", "is_error", "exception", "state"),
    *("imported", "from_log", "made_up"),
)


def logged_value(
    gate: Gate, call: FunctionCall, output: Event, kept: KeptResult | None, is_untyped: bool = False
) -> Any:
    """Return a new copy of what the tool returned, or raise a `Refusal`."""
    if output.not_held and call.actor.is_program:
        raise Refusal(
            f"The tool {call.tool!r} (step {call.step}) was not held in that run, so its log has "
            "only what the model was told of the result. Go to an earlier step, or run it anew."
        )
    if gate.has_own_process:  # Only that process has the classes, so it makes the value itself.
        return None
    if output.output_text is not None and call.target.function is None and call.target.keeps_flags:
        return capture(output.output)  # With no agent, there is no tool to say that it was text.
    try:
        if kept is not None:
            return kept.copy(must_be_own=call.actor.is_program)
        is_untyped = (is_untyped or is_as_told(output)) and not output.is_error
        return rebuilt_result(*_data_and_tag(output), call.target.function, is_untyped)
    except ResultLost as lost:
        if not call.actor.is_program:  # A framework only passes the result on to its model.
            return capture(output.output)
        raise Refusal(
            f"The program cannot be given the result of {call.tool!r} (step {call.step}) again, "
            f"because {lost}. Go to a step before that one, or have the tool return plain data, "
            "a dataclass or a Pydantic model."
        ) from None


def _data_and_tag(output: Event) -> tuple[Any, Tag | None]:
    if output.output_text is not None:
        return output.output_text, JSON_TEXT
    return output.output, output.value_type


def result_from(
    gate: Gate,
    call: FunctionCall,
    output: Event,
    value: Any,
    source: Source,
    error: BaseException | None,
) -> ToolResult:
    data, tag = _data_and_tag(output)
    is_error = output.is_error
    if is_as_told(output):
        # To raise it would have the program crash, or a framework put words of its own round it.
        is_error &= call.target.keeps_flags
        if call.actor.is_program:
            gate.changes.unwrapper.add_result(data)
    return ToolResult(value, data, source, is_error, error, capture(output.data), tag)


def mocked_with(
    gate: Gate, call: FunctionCall, output: Event, kept: KeptResult | None = None
) -> ToolResult:
    """Return the result of a mock that answers with an output which is not yet in this log."""
    error = output.exception and exceptions.revived(output.exception, str(output.output))
    value = logged_value(gate, call, output, kept)
    result = result_from(gate, call, output, value, "mock", error or None)
    result.as_logged = {name: getattr(output, name) for name in _OF_THE_RESULT}
    if kept is not None:
        gate.book.objects.results[call.step] = kept
    return result
