"""What makes a run right, and whether one run is."""

import inspect
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentsim.errors import UsageError
from agentsim.experiments.endings import NOT_COUNTED, Ending
from agentsim.experiments.judging import BadExperiment, Judge, yes_or_no
from agentsim.log.events import starts_turn
from agentsim.log.names import names_tool
from agentsim.log.values import as_text
from agentsim.notebook.screen.patches import Data
from agentsim.notebook.screen.trees import clip
from agentsim.notebook.screen.wording import for_clicks
from agentsim.recording import Readable

CheckKind = Literal["code", "called", "not_called", "reply", "ends"]

_BAD_ENDINGS = {
    "aborted": "The repeat guard ended the turn.",
    "capped": "The agent reached its limit of steps.",
    "unfinished": "The run did not reach its end.",
    "crashed": "The run ended with an error.",
}


@dataclass(frozen=True)
class Check:
    """The cell's own `success` function, or a test that was chosen in the panel."""

    kind: CheckKind
    text: str = ""
    """The tool, or the words."""
    function: Judge | None = None

    def __post_init__(self) -> None:
        if self.kind == "code" and self.function is None:
            raise UsageError("This panel has no check of its own. Choose another.")
        if self.kind not in ("code", "ends") and not self.text.strip():
            raise UsageError("Say which tool, or which words, make a run right.")

    def __call__(self, run: Readable) -> object:
        if self.function is not None:
            return self.function(run)
        if self.kind == "ends":
            return True  # Only a run that has ended well is put to its check.
        if self.kind == "reply":
            return self.is_met_by(_answer(run))
        calls = (event for event in run.events if event.kind == "function_call")
        is_called = any(names_tool(self.text, e.agent, e.tool) for e in calls)
        return is_called == (self.kind == "called")

    def is_met_by(self, reply: str) -> bool:
        return self.text.strip().casefold() in reply.casefold()

    @property
    def sentence(self) -> str:
        text = clip(self.text.strip(), 120)
        return {
            "code": _about(self.function),
            "called": f"The agent calls {text}.",
            "not_called": f"The agent does not call {text}.",
            "reply": f"The last reply contains “{text}”.",
            "ends": "The run ends with no error, and the repeat guard does not stop it.",
        }[self.kind]


def _about(function: Judge | None) -> str:
    if inspect.isfunction(function) and function.__doc__:
        return clip(" ".join(function.__doc__.split()), 160)
    name = getattr(function, "__name__", "<lambda>")
    return f"Your own check{'' if name == '<lambda>' else f', {clip(name, 60)},'} passes."


def _answer(run: Readable) -> str:
    """Return the reply that ends the last turn, or the arguments of the call that ends it."""
    for event in reversed(run.events):
        if starts_turn(event):
            break
        if event.model_step is not None and not event.depth:
            return as_text(event.text or "" if event.kind == "message" else event.arguments)
    return ""


class Verdict(NamedTuple):
    passes: bool | None = None
    """It is None if that is not known."""
    note: str = ""

    def describe(self) -> Data:
        return {"passes": self.passes, "note": clip(for_clicks(self.note), 400)}


NOT_OVER = Verdict(None, "This run had not ended when it was taken.")


def verdict_on(run: Readable, ending: Ending, check: Check | None) -> Verdict:
    """Judge a run as an experiment judges each of its own."""
    if check is None:
        return Verdict()
    if ending.outcome in NOT_COUNTED:
        return Verdict(None, f"Its ending is not the agent's doing: {ending.reason}")
    if ending.outcome != "finished":
        return Verdict(False, _BAD_ENDINGS[ending.outcome])
    try:
        return Verdict(yes_or_no("success", check, run))
    except BadExperiment as error:
        return Verdict(None, str(error))
