"""Putting back the secrets that a file has hidden, or refusing to go on without them.

It is done for each call as it comes, because the program's own request may be what shows its key.
"""

from collections.abc import Container, Iterable, Sequence

from agentsim.engine.playback.index import LogIndex, Node
from agentsim.errors import Refusal
from agentsim.log.asides import Aside
from agentsim.log.events import Event, origin
from agentsim.log.requests import Log, Request, asides_of, requests_of, tools_as_data
from agentsim.log.rewriting import rewritten_event
from agentsim.log.tree import ModelNode, ToolNode, Turn, nodes_in
from agentsim.secrets import has_placeholder, reveal


class SecretMissing(Refusal):
    """The agent or a server would be handed a placeholder in place of a secret."""


def _missing(what: str, step: int) -> SecretMissing:
    return SecretMissing(
        f"{what} at step {step} held a secret, which was hidden when the run was saved, and the "
        "agent or its model would get a placeholder. Resume before that step. Or, for a key of 12 "
        "characters or more, first put it in an environment variable whose name ends in _KEY."
    )


def _lacks_a_secret(event: Event) -> bool:
    """Return whether there is a placeholder in the part of an event that an agent is given."""
    if event.kind == "repeat_detected" or origin(event) == "guard":
        return False  # The guard's words had none the first time either.
    said = [event.text, event.reasoning, event.arguments, event.output]
    return has_placeholder([*said, event.state, event.data, event.exception])


def revealed_log(events: Sequence[Event]) -> tuple[Log, set[int]]:
    """Put back the secrets that are known already. Return the log and the steps that lack one.

    Those steps are marked `hidden`. At any other step, text that looks like a placeholder is text.
    """
    log = [rewritten_event(event, reveal) if _lacks_a_secret(event) else event for event in events]
    hidden = {event.step for event in log if _lacks_a_secret(event)}
    marks = [Aside("mark", "hidden", "", step, row=len(log)) for step in sorted(hidden)]
    return Log(log, requests_of(events), [*asides_of(events), *marks]), hidden


def check_turns(turns: Iterable[Turn], hidden: Container[int]) -> None:
    for message in (turn.message for turn in turns):
        if message is not None and message.step in hidden and has_placeholder(message.text):
            raise _missing("The user's message", message.step)


def check_reason(approval: Event) -> None:
    if has_placeholder(approval.text):
        raise _missing("The reason for the rejection", approval.step)


def check_request(request: Request, index: LogIndex) -> None:
    """Check a request that was put together from the recording, and not by an agent."""
    messages = list(request.messages) if index.marked("hidden") else request.messages.instructions
    if has_placeholder([messages, tools_as_data(request)]):
        raise _missing("The request", request.step)


def revealed_output(output: Event, run: str) -> Event:
    """Return another run's output with its secrets back. Raise SecretMissing if one is lost."""
    if _lacks_a_secret(output) and _lacks_a_secret(output := rewritten_event(output, reveal)):
        raise _missing(f"In {run}, the result of {output.tool!r}", output.step)
    return output


def reveal_outcome(index: LogIndex, node: Node) -> None:
    """Make `node`'s outcome fit to hand to an agent. Raise SecretMissing if it cannot be."""

    def revealed(event: Event, what: str) -> Event:
        if event.step not in index.marked("hidden") or not _lacks_a_secret(event):
            return event
        if _lacks_a_secret(whole := rewritten_event(event, reveal)):
            raise _missing(what, node.step)
        index.put_in_place_of(event, whole)
        return whole

    if isinstance(node, ModelNode):
        node.first = revealed(node.first, "The model's answer")
        for call in node.calls:
            call.request = revealed(call.request, "The model's answer")
        return
    what = f"The result of {node.request.tool!r}"
    node.output = node.output and revealed(node.output, what)
    for inner in nodes_in(node.inside):  # Of a sub-agent that is skipped, only its state is used.
        if isinstance(inner, ToolNode) and inner.output and has_placeholder(inner.output.state):
            inner.output = revealed(inner.output, what)
