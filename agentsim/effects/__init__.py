"""Seeing what code does to the world outside its process. It needs only the standard library.

`audit` turns Python's audit events into effects, and `databases` adds the writes to SQLite. `stack`
says whose doing an effect is. HTTP is seen where a client sends it, in `hooks.clients`.

This guards against accidents, and is no security boundary.
"""
