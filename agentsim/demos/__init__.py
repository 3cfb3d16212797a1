"""Agents to explore. None needs a key."""
