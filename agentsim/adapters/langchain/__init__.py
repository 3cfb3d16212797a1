"""LangChain and LangGraph.

The graph's checkpointer is replaced by one in memory, so yours is never written to. At an
`interrupt`, your next message is the resume value, read as JSON if it is JSON. Several are
answered in turn. A model or tool that a tool calls directly is part of that tool's body, and a
graph that it calls is a sub-agent. If a node of yours answers a call without invoking the tool
object, an `error` row says that the call was not held.
"""
