"""Where a piece stands in its request, and the step that brought it there."""

from collections.abc import Sequence

from agentsim.engine.edits import Passage
from agentsim.experiments.blaming.pieces import Pieces
from agentsim.log.events import USER, Event
from agentsim.log.replacing import stands_in
from agentsim.log.values import as_text

_MESSAGES = {"user": "the user's message", "assistant": "an earlier reply"}


def describe_passage(passage: Passage) -> str:
    match passage.role:
        case "instructions":
            return "the instructions"
        case "description":
            return f"the description of {passage.tool}"
        case "parameter" if passage.name is None:
            return f"the description of the parameters of {passage.tool}"
        case "parameter":
            return f"the description of the parameter {passage.name} of {passage.tool}"
        case "tool":
            return f"the result of {passage.tool or 'a tool'}"
    return _MESSAGES.get(passage.role, f"a {passage.role} message")


def where(pieces: Pieces, piece: int) -> str:
    places = pieces.places[piece]
    names = list(dict.fromkeys(describe_passage(pieces.passages[number]) for number in places))
    if (key := next(iter(places.values()))) is not None:
        names[0] = f"the field {key} of {names[0]}"
    return " and ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more places"


def source_step(text: str, passage: Passage, events: Sequence[Event], before: int) -> int | None:
    """Return None for a piece of the agent's own, and for one whose step the log does not show."""
    if passage.role not in ("tool", "user", "assistant"):
        return None
    earlier = [event for event in events if (event.model_step or event.step) <= before]
    outputs = [event for event in earlier if event.kind == "function_call_output"]
    if passage.role == "tool":
        outputs = [event for event in outputs if passage.tool in (None, "", event.tool)]
        own = [event for event in outputs if passage.name and event.call_id == passage.name]
        if len(outputs := own or outputs) == 1 and own:
            return own[0].step
    else:
        is_a_reply = passage.role == "assistant"
        for event in earlier:
            is_its_kind = event.kind == "message" and (event.agent != USER) == is_a_reply
            if is_its_kind and event.model_step != before and stands_in(text, event.text or ""):
                return event.model_step or event.step
    # A program may also hand its model a tool's result as a message.
    return next((event.step for event in outputs if stands_in(text, as_text(event.output))), None)
