"""The hooks on each HTTP client. Each module has `patches`, which takes the client's own module.

A hook sits below the client's redirects, authentication and event hooks, so those run as they
would, also in a fork.
"""
