"""The hooks on HTTP clients, SDKs, tools, threads and effects, for programs and for scripts.

They give what they catch to a `Run`, which is a simulator in this process, or the pipe to one.
A script's process imports them, so they need only the standard library of Python 3.10.
"""
