"""The count of an experiment's model calls, which all of its runs share."""

import contextlib
import math
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path


class Meter:
    """Counts the calls of runs in this process, up to a limit."""

    def __init__(self, limit: float = math.inf) -> None:
        self._limit, self._spent, self._lock = limit, 0, threading.Lock()

    @property
    def spent(self) -> int:
        return self._spent

    @property
    def is_within_reach(self) -> bool:
        return True

    def spend(self) -> bool:
        """Count one call, or return False if none is left."""
        with self._lock:
            if self._spent >= self._limit:
                return False
            self._spent += 1
            return True

    def add(self, calls: int) -> None:
        """Count calls that have been made already."""
        with self._lock:
            self._spent += calls

    def stop(self) -> None:
        self._limit = 0


class FileMeter(Meter):
    """Counts in a SQLite file that processes share. A worker on another machine cannot reach it."""

    def __init__(self, path: Path, limit: float) -> None:
        self._path = path
        path.touch()
        self._execute("CREATE TABLE meter AS SELECT 0 AS spent, ? AS most", limit)

    @property
    def spent(self) -> int:
        return self._execute("SELECT spent FROM meter")

    @property
    def is_within_reach(self) -> bool:
        return self._path.exists()

    def spend(self) -> bool:
        try:
            return bool(self._execute("UPDATE meter SET spent = spent + 1 WHERE spent < most"))
        except sqlite3.OperationalError:
            if self.is_within_reach:
                raise
            return False  # The experiment is over, and has removed the file.

    def add(self, calls: int) -> None:
        self._execute("UPDATE meter SET spent = spent + ?", calls)

    def stop(self) -> None:
        self._execute("UPDATE meter SET most = 0")

    def _execute(self, statement: str, *values: float) -> int:
        """Return the number that the statement selects, or else how many rows it changes."""
        address = f"{self._path.as_uri()}?mode=rw"
        connection = sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
        with contextlib.closing(connection):
            connection.execute("PRAGMA synchronous = OFF")
            cursor = connection.execute(statement, values)
            return int(row[0]) if (row := cursor.fetchone()) else cursor.rowcount


@contextlib.contextmanager
def shared_meter(executor: Executor | None, limit: float) -> Iterator[Meter]:
    """Yield a meter for the executor's workers. Afterwards, it lets none of them make a call."""
    with contextlib.ExitStack() as stack:
        meter = Meter(limit)
        if not isinstance(executor, ThreadPoolExecutor | None):
            folder = tempfile.TemporaryDirectory(prefix="agentsim-", ignore_cleanup_errors=True)
            meter = FileMeter(Path(stack.enter_context(folder), "meter"), limit)
        stack.callback(meter.stop)
        yield meter
