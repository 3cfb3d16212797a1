"""Reads the session logs and trajectories of coding agents.

Read `codex` first, as it is short. `claude_code` shows how sub-agents are found in other files.
"""
