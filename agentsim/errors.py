"""Every error and warning that agentsim raises."""

import logging
import traceback
from types import TracebackType

from agentsim.secrets import hide


def _hide_in(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (line := hide(message)) != message:
        record.msg, record.args = line, ()
    return True


logger = logging.getLogger("agentsim")
logger.addFilter(_hide_in)

# These packages run the user's code, so their frames come before it in a traceback.
_RUNNERS = {
    *("agentsim", "asyncio", "concurrent", "contextlib", "threading", "anyio", "opentelemetry"),
    *("agents", "google", "langchain", "langchain_core", "langgraph", "langsmith", "livekit"),
    *("importlib", "pydantic_ai", "pydantic_graph", "runpy", "tenacity", "typing_extensions"),
}
_OTHER_THREAD = (
    " (A simulator runs your sync code in a thread of its own, and this object belongs to the one"
    " that made it. Make it inside the tool or the program, or for SQLite, connect with"
    " check_same_thread=False.)"
)
_OTHER_LOOP = ' (For objects bound to another event loop, use Simulator(..., runner="nested").)'


class AgentSimError(Exception):
    """The base of every error of ours.

    `UsageError` and `FormatError` are also a `ValueError`, `StateError` a `RuntimeError`, and
    `ExpectationError` an `AssertionError`.
    """

    def __init__(self, *args: object) -> None:
        # The agent reads these two, so they keep their secrets. Any other ends in a traceback.
        is_for_the_agent = isinstance(self, ToolError | ModelError)
        super().__init__(*(args if is_for_the_agent else map(hide, args)))


class UsageError(AgentSimError, ValueError):
    """An argument, or an agent's definition, cannot be used."""


class StateError(AgentSimError, RuntimeError):
    """The simulator cannot do that now."""


class Refusal(StateError):
    """A call cannot be answered from the log as it was, so the run does not go on."""


class EffectRefused(Refusal):
    """To go through a run's past, its code would have reached outside the process once more."""


class RealEffectRefused(StateError):
    """A real tool would have reached outside, in an experiment that was not told that it may."""


class MockError(UsageError):
    """A mock could never apply."""


class KeyMissing(UsageError):
    """A model has no usable key. An experiment takes that as it takes a provider's 401."""


class FormatError(AgentSimError, ValueError):
    """A file cannot be read or written."""


class DivergenceError(AgentSimError):
    """A run has left the recording that it was following."""


class NotTheProgram(DivergenceError):
    """A fork, given the same answers, does not do what the program did."""


class ExpectationError(AgentSimError, AssertionError):
    """An `expect` assertion failed."""


class ToolError(AgentSimError):
    """Raise it in a tool to fail with a message that is written for the model."""


class ModelError(AgentSimError):
    """A model's server refused a call, or gave no whole reply.

    With `is_outage`, the provider is at fault, so an experiment does not count the run.
    """

    is_outage = False

    def __init__(self, *args: object, is_outage: bool = False) -> None:
        super().__init__(*args)
        self.is_outage = is_outage


class ToolsetError(AgentSimError):
    """A toolset could not open, list its tools or close."""


class TranscriptWarning(UserWarning):
    """A file loaded, but part of it was left out."""


def describe(error: BaseException) -> str:
    """Return an exception as one line, as a model or a timeline shows it."""
    name = "Error" if type(error) is ToolError else type(error).__name__
    return f"{name}: {message}" if (message := message_of(error)) else name


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def explain(error: BaseException) -> str:
    """Describe an exception, and add advice if its cause is a known one."""
    text = describe(error)
    if "foreign_data" in vars(error):  # A script has its threads and loops to itself.
        return text
    if any(sign in text for sign in ("same thread", "different thread", "main thread")):
        return text + _OTHER_THREAD
    other_loop = "different loop" in text or "different event loop" in text
    return text + _OTHER_LOOP if isinstance(error, RuntimeError) and other_loop else text


def users_frames(error: BaseException) -> TracebackType | None:
    """Return the traceback from the user's first frame on, without our own frames, or None."""
    kept: list[TracebackType] = []
    frames = error.__traceback__
    while frames is not None:
        module = str(frames.tb_frame.f_globals.get("__name__"))
        package = "demos" if module.startswith("agentsim.demos") else module.partition(".")[0]
        if package not in _RUNNERS or (kept and package not in ("agentsim", "importlib")):
            kept.append(frames)
        frames = frames.tb_next
    for frame in reversed(kept):
        frames = TracebackType(frames, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return frames


def format_traceback(error: BaseException) -> str:
    """Format the user's frames of a traceback, or only the last frame if there are none."""
    if (foreign := vars(error).get("foreign_traceback")) is not None:  # It is a script's.
        return str(hide(foreign))
    frames = users_frames(error)
    text = traceback.format_exception(
        type(error), error, frames or error.__traceback__, limit=None if frames else -1
    )
    return str(hide("".join(text)))
