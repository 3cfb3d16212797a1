"""What the adapters for other frameworks have in common.

A sub-agent that a tool starts is out of reach of a plugin or middleware. So the first simulator
for a framework wraps a few of that framework's functions, some of them private, for the rest of
the process. Outside a simulator's turn, each wrapper only calls the original.

Before it wraps anything, an adapter checks all that its `patches.py` lists: imports, names, kinds
and signatures. If one differs, none is wrapped, and `program/framework.py` steps the agent instead.

Your callbacks, plugins and middleware sit outside these wrappers. They see a mock's result as they
would the tool's, and they run again in a fork. Pauses use up no model timeout and no tool timeout.
The timeouts of LangGraph's and ADK's nodes are lifted.

A mock is checked against the tools that can be found without running anything: the agent's, and
those of the agents that its tools refer to. An agent that a tool builds on the spot is still
stepped, but until it has been seen, naming one of its tools in a mock or in `until=` is an error.

A hosted tool that turns up only during a run, through middleware for example, is listed once a
model call offers it. With `allow_real=False` that call stays pending, and releasing it is a
`MockError`. One that is added inside the model call, as by a LiveKit agent's own `llm_node`, is
not seen.

- A tool's exception: The framework's handlers get it first. OpenAI Agents and LiveKit then tell
  the model only that there was an error. Where the framework would end the run, the model gets the
  error's text instead. In a replay from a file, the handlers get an exception of the same class if
  that is imported, and otherwise a `ToolError`.
- Calls that the framework answers: An unknown tool, a structured answer or a callback's refusal is
  logged, but is never pending, and no mock applies. The guard can abort such calls, but cannot
  warn the model.
- Mocks' arguments: Pydantic AI validates them first. Elsewhere a mock gets them as the model sent
  them.
"""
