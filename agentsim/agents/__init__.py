"""Our own agent, with its models, tools and toolsets.

Read `agent` first, then `tools` and `models`. `toolsets` opens and closes shared tools, and
`toolbox` lists all of an agent's. `openai` and `mcp` connect to servers.
"""
