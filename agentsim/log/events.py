"""The one record that everything else is a function of.

A log is an append-only list of events, and keeps these rules:

- Each model call and tool call has a `step`, counted from 1 in the order of request, so a call's
  step is greater than that of every call it depends on.
- A model call has no event of its own. Its reply is a run of adjacent events that name it in
  `model_step`: a `message` if there is text (or nothing else), then a `function_call` per tool
  call. The first of them carries all that is known of the reply as a whole. Its request is kept
  beside the events, by step (`log/requests.py`).
- A tool call has one `function_call` and at most one `function_call_output`, with the same `step`.
  Between them it may have an `approval`, whose `output` says whether it was given.
  A `function_call` that no model asked for (a user's own) has no `model_step`.
- What happens inside a tool call (a sub-agent) has that call's step as `parent`, and more `depth`.
- A `message` from "user" at depth 0 starts the next `turn`. Events before the first are turn 0.
  If a model wrote it, it has a `model_step`, and that step is its own.
- An event that is no call (a user or system message, a handoff) has the step of the next call.
- `arguments`, `output`, `state`, `data` and `exception` are JSON data that nothing else refers to.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "message",
    "function_call",
    "function_call_output",
    "repeat_detected",
    "agent_handoff",
    "error",
    "approval",
]
Source = Literal["real", "mock", "manual", "replay", "guard"]
Level = Literal["notice", "warn", "abort"]

USER = "user"
SYSTEM = "system"


class ConversationKey(NamedTuple):
    """Which of an agent's conversations a call is in. It is the same in every run."""

    path: str = ""
    """Who started whom, and in what order: "serve#2" is the second thread or task of `serve`."""
    lane: str | None = None
    """The adapter's own name for a parallel part of one agent, such as a graph's node."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """One thing that happened in a run, and a line of a saved one.

    - `kind` (text): `message`, `function_call`, `function_call_output`, `repeat_detected`,
      `agent_handoff`, `approval` or `error`. An `error` is a failure that no model sees, such as a
      model's own, or an interrupt.
    - `step` (integer): The call that the event belongs to. A user message or a handoff has the
      step of the next call.
    - `turn` (integer): The user's turn, from 1. What comes before the first user message is turn
      0.
    - `agent` (text): Who acted: an agent's name, `user` or `system`.
    - `depth` (integer): How many sub-agent calls the event is inside.
    - `parent` (integer): The step of the tool call that it is inside.
    - `model_step` (integer): On a model's message and calls: the step of the model call that gave
      them. A simulated user's message has one too, and `data` of `{"stop": true}` if it ends the
      conversation, with `"heard": true` if the agent answers it first.
    - `tool` (text): The tool's name.
    - `call_id` (text): The id that the model knows the call by. Pair a call and its output by
      `step`.
    - `arguments` (JSON): On a call: an object, or the raw text if the model sent no JSON object.
    - `output` (JSON): On an output: the result, or the text of the error or warning. On an
      approval: whether it was given.
    - `text` (text): A message, or the sentence that explains a detection, a handoff, a rejection
      or an error.
    - `is_error` (boolean): A tool's failure, the guard's abort, or an `error` event.
    - `source` (text): On an output: `real`, `mock`, `manual`, `replay` or `guard`.
    - `recorded_source` (text): On a replayed output: its `source` the first time.
    - `reply_source` (text): On a model's message, calls and failure: `real`, `manual` (answered or
      edited by hand) or `replay`.
    - `recorded_reply_source` (text): On a reply that was replayed, or a call that was edited: its
      `reply_source` the first time.
    - `edited` (boolean): On a call: a person has changed its arguments.
    - `mock_scope` (text): On a mocked output: `context`, `cell` or `simulator`.
    - `mock_name` (text): On a mocked output: the mock's name, if the user gave it one.
    - `to_agent` (text): On a handoff: who takes over.
    - `repeat_rule` (text): On a detection: the rule's name. The guard's is `consecutive`.
    - `repeat_count` (integer): How many times the call or pattern has come.
    - `repeat_level` (text): `notice`, `warn` or `abort`.
    - `repeat_steps` (integers): The calls involved; for the guard, the first and the latest.
    - `time` (number): Seconds since 1970, UTC. A replayed event keeps its recorded time.
    - `duration` (number): Seconds at work, without pauses: a tool's on its output, a model's on
      the first event of its reply.
    - `input_tokens` (integer): The model call's, on the first event of its reply.
    - `output_tokens` (integer): Likewise.
    - `traceback` (text): Where something was raised. It has the paths and source lines of your
      code.
    - `state` (object): On an output: changes to tool state, as `{"set": {key: value}, "removed":
      [key]}`.
    - `data` (object): What an adapter or an importer keeps besides, such as the server's
      response (`providers/stored.py`) and its `bills` (`providers/bills.py`).
    - `model` (text): On the first event of a reply: the name that the provider answered under.
    - `finish_reason` (text): Likewise: why the reply ended, in the framework's own word.
    - `reasoning` (text): Likewise: what the model thought, where the provider shows it.
    - `cache_read_tokens` (integer): Likewise. They are among `input_tokens`.
    - `cache_write_tokens` (integer): Likewise.
    - `arguments_text` (text): On a call: the arguments as the model wrote them.
    - `exception` (object): On a failure that the agent's code got: its `type`, `args` and
      `fields`. A replay raises one like it if that class is already imported.
    - `ran_again` (boolean): On a call and its output: the tool ran a second time, to lead to a
      sub-agent.
    - `not_held` (boolean): On an output: the program answered the call itself, and this is what it
      told the model.
    - `retries` (integer): On the first event of a reply: how often the SDK tried again.
    - `value_type` (object): On an output that was more than JSON data: tags that say which Python
      types it had, as `log/results.py` describes.
    - `imported` (boolean): On a user's message or an output: it is from another tool's log, which
      has what the model was told, and not what the program made that from.
    - `output_text` (text): On an output that was known only as JSON text: that text.
    - `from_log` (object): On an output that `from_logs` gave: the `run` and the `step` that had it,
      and its `source` the first time.
    - `made_up` (boolean): On an output: a model played the tool.
    - `conversation` (list): The `path` and `lane` of the conversation key, where no request has
      it: on a tool call that a program's thread or task made, or on the first event of a reply.
    """

    kind: Kind
    step: int
    turn: int
    agent: str
    depth: int = 0
    parent: int | None = None
    model_step: int | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    output: Any = None
    text: str | None = None
    is_error: bool = False
    source: Source | None = None
    recorded_source: Source | None = None
    reply_source: Source | None = None
    mock_scope: str | None = None
    to_agent: str | None = None
    repeat_rule: str | None = None
    repeat_count: int | None = None
    repeat_level: Level | None = None
    repeat_steps: tuple[int, ...] | None = None
    time: float | None = None
    duration: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    traceback: str | None = None
    state: dict[str, Any] | None = None
    data: dict[str, Any] | None = None
    model: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    arguments_text: str | None = None
    exception: dict[str, Any] | None = None
    ran_again: bool = False
    not_held: bool = False
    retries: int | None = None
    value_type: dict[str, Any] | None = None
    imported: bool = False
    output_text: str | None = None
    from_log: dict[str, Any] | None = None
    made_up: bool = False
    conversation: ConversationKey | None = None
    recorded_reply_source: Source | None = None
    edited: bool = False
    mock_name: str | None = None

    @property
    def from_run(self) -> str | None:
        """The name of the run from whose log the output was taken."""
        return str(self.from_log.get("run")) if self.from_log else None

    def __post_init__(self) -> None:
        # An event uses a quarter of the fields. The rest are read from the class's defaults.
        given = {name: value for name, value in vars(self).items() if value is not None}
        object.__setattr__(self, "__dict__", given)


def event_of(fields: dict[str, Any]) -> Event:
    """Make an event that keeps `fields` as its own."""
    event = object.__new__(Event)
    object.__setattr__(event, "__dict__", fields)
    return event


def starts_turn(event: Event) -> bool:
    return event.kind == "message" and event.agent == USER and event.depth == 0


def origin(output: Event) -> Source | None:
    """Return where an output first came from, however often it has been replayed since."""
    return output.recorded_source or output.source


def reply_origin(event: Event) -> Source | None:
    """Return who first gave a model's message, call or failure, however often it was replayed.

    A call whose arguments were edited is the person's.
    """
    return "manual" if event.edited else unedited_origin(event)


def unedited_origin(event: Event) -> Source | None:
    """Return who first gave the reply that an event is part of, before any edit."""
    return event.recorded_reply_source or event.reply_source


def was_real(output: Event) -> bool:
    """Return whether the real tool gave the output, in this run or in the log that it is from."""
    return (output.from_log.get("source") if output.from_log else origin(output)) == "real"


def is_as_told(output: Event) -> bool:
    """Return whether the output is what a model was told, with no word of the tool's own value."""
    return output.imported or output.made_up


def has_imported(events: Iterable[Event]) -> bool:
    return any(event.imported for event in events)


def has_made_up(events: Iterable[Event]) -> bool:
    return any(event.made_up for event in events)
