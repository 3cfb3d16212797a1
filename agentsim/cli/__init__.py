"""The `agentsim` command."""

from agentsim.cli.program import main

__all__ = ["main"]
