"""Loop rules beside the guard: the interface, and those that are on by default."""

from agentsim.repeats.rules.cycle import Cycle
from agentsim.repeats.rules.interface import Finding, Rule, SeenCall
from agentsim.repeats.rules.no_progress import NoProgress
from agentsim.repeats.rules.same_error import SameError

__all__ = ["Cycle", "Finding", "NoProgress", "Rule", "SameError", "SeenCall"]
