"""LiveKit Agents.

Each run gets a copy of the agent, with its own history, lists, dicts and sets, and no speech
models. A fork does not restore what tools changed in that copy. `llm=` is the session's LLM, and
stands in for a realtime model. A greeting from `on_enter` is logged after the first user message.
LiveKit passes on no finish reason and no reasoning. Its Responses plugin is tested with
`store=False`: otherwise it keeps the last response's id in the LLM object, which forks share.

A log cannot hold an agent or a task under way, so two kinds of tool run again, unless
`allow_real=False`. They cannot then reach outside the process.

- In a fork or a replay: a tool that awaits an `AgentTask`, or completes one.
- In a replay: a tool that hands off.

A tool that calls `context.update()` is logged with its first update. The rest of it runs on
unheld.
"""
