"""How `make test` shares the tests out among its workers."""

from xdist.scheduler import LoadFileScheduling

# One worker runs all of a folder here. It then starts JupyterLab and Chromium once, or is the only
# one that builds the frameworks' and SDKs' many model classes.
TOGETHER = ("tests/browser/", "tests/adapters/")
# These mostly wait, or work in other processes, so they would only hold up their folder's worker.
APART = ("tests/adapters/test_random_programs.py", "tests/adapters/test_unknown_versions.py")
# The longest start first, so that no worker is left alone with one of them at the end.
LONGEST = (
    "tests/adapters/",
    "tests/browser/",
    "tests/playground/",
    "tests/course/",
    "tests/released/",
    "tests/transcripts/test_fuzz.py",
    "tests/transport/test_random_streams.py",
    "tests/forks/test_random_forks.py",
    "tests/experiments/",
    "tests/test_docs.py",
    "tests/toolsets/",
    "tests/kernel/",
    "tests/secrets/",
)


def rank(item):
    """Return a test's place in the queue."""
    places = (place for place, start in enumerate(LONGEST) if item.nodeid.startswith(start))
    return len(TOGETHER) if item.nodeid.startswith(APART) else next(places, len(LONGEST))


class Scheduler(LoadFileScheduling):
    """Gives a worker one file at a time, or one of the folders that stay together."""

    def _split_scope(self, nodeid):
        for folder in TOGETHER:
            if nodeid.startswith(folder) and not nodeid.startswith(APART):
                return folder
        return super()._split_scope(nodeid)
