"""The file that a script's Python is given. It imports agentsim from here, installed or not."""

import importlib.util
import os
import sys


def boot() -> None:
    if sys.version_info < (3, 10):
        sys.exit("A Script needs Python 3.10 or newer, and this is " + sys.version.split()[0] + ".")
    at_first, here = set(sys.modules), os.path.dirname(os.path.realpath(__file__))
    path = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # None of the user's modules may stand in for one of Python's while ours are imported.
    theirs = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = [entry for entry in path if entry not in map(os.path.abspath, theirs)]
    root = os.path.join(os.path.dirname(here), "__init__.py")
    spec = importlib.util.spec_from_file_location("agentsim", root)
    assert spec is not None
    assert spec.loader is not None
    sys.modules["agentsim"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    from agentsim.child.main import main

    sys.path[:] = path
    main(set(sys.modules) - at_first)


if __name__ == "__main__":
    boot()
