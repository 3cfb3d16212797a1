"""Which files are a script's own to write to: those of its run, and never the user's."""

import os
from collections.abc import Callable

from agentsim.child.places import body_here
from agentsim.effects import stack
from agentsim.effects.audit import Scratch


class OwnFiles(Scratch):
    """All under `root` is the run's own. `protect` is given any path in the user's `folder`."""

    def __init__(self, root: str, folder: str, protect: Callable[[str], None]) -> None:
        super().__init__()
        self.logs: list[str] = []
        """The run's files that logging or tracing has opened, and that have not been told of."""
        self._root, self._folder, self._protect = root, folder, protect

    def takes(self, path: str) -> bool:
        real = os.path.realpath(path)  # A link may lead out.
        if is_inside(real, self._root):
            self.logs += [real] if stack.is_incidental() else []
            if (body := body_here()) is not None and real not in body.wrote:
                body.wrote[real] = stack.users_line()
            return True
        if is_inside(real, self._folder) and not _is_pythons(real):
            self._protect(real)
        return super().takes(real)


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _is_pythons(path: str) -> bool:
    """The project's environment may be in its folder, and an installed project has caches there."""
    return "__pycache__" in path.split(os.sep) or not stack.is_the_users_file(path)
