"""A plain function as an agent.

`tools=` takes functions, methods, tool objects that wrap one, or a dict of them by name. They are
held whether the program reaches them by name or through a dict. To do that, the function's code is
swapped until the simulator closes and its threads end. Outside the simulated run it only calls the
original.

- A request declares a tool that is not listed: It is held if its name means one function in the
  program's own modules. If not, the program runs it. Its output is then logged from the next
  request and marked `not held`, it cannot be mocked, and a fork past it is refused.
- The same with `allow_real=False`: A `MockError`, and the program never gets that reply.
- The program calls a listed tool unasked: It is held all the same.
- A listed tool calls another: That is part of its body, unless the other is mocked.
- A listed tool asks a model: Those calls are a sub-agent's, named after the tool.
- A tool fails, or its mock does: The exception is raised in the program.
- A tool calls `input()`: An error. Mock that tool, or answer it.

Pydantic AI, OpenAI Agents, ADK and LangGraph agents are stepped under their own names, one after
another or at once. A LiveKit session is seen only by its requests. Repeats are counted for each
run.

The program has a thread of its own, and an async one its own event loop. Threads and pools that it
starts belong to its run. An object that is tied to the notebook's thread or loop, such as a SQLite
connection, has to be made inside the program. A call that it makes after its turn has ended is an
error.

A pause waits a moment for the calls of the threads and tasks that it has started. A call that takes
longer is pending from when it comes.

A `main()` that has returned runs again only after `reset()`. If a turn is aborted or abandoned, it
starts anew at the next message.
"""
