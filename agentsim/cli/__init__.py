"""The `agentsim` command. Read `program` first: it lists the subcommands' modules."""

from agentsim.cli.program import main

__all__ = ["main"]
