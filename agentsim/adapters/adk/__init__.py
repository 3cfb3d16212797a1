"""Google ADK.

Sessions are kept in memory, and `sim.state` is the session's state. A fork does not restore
artifacts. A toolset stays open until the last simulator that uses it closes, also when an
`AgentTool` ends. Plugins are not closed.
"""
