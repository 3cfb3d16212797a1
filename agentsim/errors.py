"""Every error and warning that agentsim raises."""

import importlib
import traceback
from types import ModuleType

_PLUMBING = ("agentsim.engine.", "agentsim.agents.", "agentsim.adapters.")


class AgentSimError(Exception):
    """The base of every error of ours."""


class UsageError(AgentSimError, ValueError):
    """An argument, or an agent's definition, cannot be used."""


class StateError(AgentSimError, RuntimeError):
    """The simulator cannot do that now."""


class MockError(UsageError):
    """A mock could never apply."""


class FormatError(AgentSimError, ValueError):
    """A file cannot be read or written."""


class DivergenceError(AgentSimError):
    """A run has left the recording that it was following."""


class ExpectationError(AgentSimError, AssertionError):
    """An `expect` assertion failed."""


class ToolError(AgentSimError):
    """Raise it in a tool to fail with a message that is written for the model."""


class ModelError(AgentSimError):
    """A model's server refused a call, or gave no whole reply."""


class ToolsetError(AgentSimError):
    """A toolset could not open, list its tools or close."""


class TranscriptWarning(UserWarning):
    """A file loaded, but part of it was left out."""


def describe(error: BaseException) -> str:
    """An exception in a line, as a model or a timeline shows it."""
    name = "Error" if type(error) is ToolError else type(error).__name__
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{name}: {message}" if message else name


def format_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is the user's concern."""
    frames = error.__traceback__
    while frames is not None and frames.tb_next is not None:
        if not str(frames.tb_frame.f_globals.get("__name__")).startswith(_PLUMBING):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs the {extra!r} extra ({error}). "
            f'In your copy of the agentsim repository, run: pip install ".[{extra}]"'
        ) from error
