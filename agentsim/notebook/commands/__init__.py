"""All that a browser can ask for. No command evaluates text or opens a path.

All run on the simulator's loop.
"""

from agentsim.notebook.commands import experiments, files, mocks, reading, stepping, travel
from agentsim.notebook.commands.registry import perform

__all__ = ["experiments", "files", "mocks", "perform", "reading", "stepping", "travel"]
