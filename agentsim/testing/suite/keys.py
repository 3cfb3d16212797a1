"""Made-up keys for a replay. It sends nothing, but an SDK does not start without a key."""

import contextlib
import copy
import os
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator

from agentsim.adapters.script.script import Script

_MADE_UP = "made-up"
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]*_API_KEY\b")
# These SDKs do not name the variable when they complain.
_COMPLAINTS = {
    "Could not resolve authentication method": "ANTHROPIC_API_KEY",
    "No API key was provided": "GEMINI_API_KEY",
    "Missing key inputs argument": "GEMINI_API_KEY",
}

_lock = threading.Lock()
_holders = Counter[str]()
"""How many replays in this process have each variable made up."""
_were_empty: set[str] = set()
"""Those that were set to nothing, as a CI service sets a secret that it lacks."""


def key_missed_in(complaint: str, agent: object, given: Collection[str]) -> str | None:
    """Return a variable that `complaint` asks for, unless the user has set it or it is `given`."""
    named = [name for words, name in _COMPLAINTS.items() if words in complaint]
    with _lock:
        theirs = {name: value for name, value in os.environ.items() if not _holders[name]}
    known = theirs | agent.env if isinstance(agent, Script) else theirs
    missed = (name for name in [*_VARIABLE.findall(complaint), *named] if not known.get(name))
    return next((name for name in missed if name not in given), None)


@contextlib.contextmanager
def with_made_up_keys(agent: object, variables: Collection[str]) -> Iterator[object]:
    """Yield the agent to replay. A script has an environment of its own, so ours stays as it is."""
    if isinstance(agent, Script):
        script = copy.copy(agent)
        script.env = agent.env | dict.fromkeys(variables, _MADE_UP)
        yield script
        return
    with _lock:
        _holders.update(variables)
        _were_empty.update(name for name in variables if os.environ.get(name) == "")
        os.environ.update(dict.fromkeys(variables, _MADE_UP))
    try:
        yield agent
    finally:
        with _lock:
            _holders.subtract(variables)
            for name in variables:
                if not _holders[name] and os.environ.get(name) == _MADE_UP:
                    del os.environ[name]
                    if name in _were_empty:
                        _were_empty.remove(name)
                        os.environ[name] = ""
