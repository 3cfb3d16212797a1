"""Writes to a SQLite database. Python's own audit event shows only that one is opened."""

import os
import sys
from typing import Any
from urllib.parse import unquote

from agentsim.effects.stack import frames

SQLITE_WRITE = "agentsim.sqlite_write"
"""An audit event of our own, with the database's file."""
_CACHE_SIZE_AT = 6


def connect(original: Any, *args: Any, **options: Any) -> Any:
    """Stand in for `sqlite3.connect`. The connection raises `SQLITE_WRITE` before each write."""
    import sqlite3

    file = file_of(args[0] if args else options.get("database", ""))
    if not file:
        return original(*args, **options)
    if len(args) <= _CACHE_SIZE_AT:  # SQLite does not ask again about a statement that is cached.
        options.setdefault("cached_statements", 0)
    path, connection = os.path.abspath(file), original(*args, **options)
    writes = (sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE, sqlite3.SQLITE_CREATE_INDEX)

    def authorize(action: int, name: str, _: object, database: str, __: object) -> int:
        # A CREATE TABLE asks to insert even if the table is there. If it is not, an update follows.
        inserts = action == sqlite3.SQLITE_INSERT and name != "sqlite_master"
        if database != "temp" and (inserts or action in (*writes, sqlite3.SQLITE_CREATE_TRIGGER)):
            sys.audit(SQLITE_WRITE, path)  # If that raises, SQLite refuses the statement.
        return sqlite3.SQLITE_OK

    connection.set_authorizer(authorize)
    return connection


def is_being_watched() -> bool:
    """Return whether the connection that is being opened came through `connect`."""
    return any(frame.f_code is connect.__code__ for frame in frames())


def file_of(database: Any) -> str:
    """Return the file that a connection to `database` can write to, or "" if there is none."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        name, _, query = name.removeprefix("file:").partition("?")
        if {"mode=ro", "mode=memory", "immutable=1"} & set(query.split("&")):
            return ""
        name = unquote(name).removeprefix("//")
    return "" if name == ":memory:" else name
