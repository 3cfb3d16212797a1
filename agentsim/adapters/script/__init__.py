"""A script as an agent: each run of it is a process of its own, in a copy of its folder.

`agentsim.child` runs in that process, and describes the messages. Here each of them is carried out
by a task that stands where the script's code does, so the gate sees a program like any other.

- `script`, `adapter`: What the user has given, and what can be known before it runs.
- `conversation`, `printing`, `endings`, `edits`: One run, and what is logged of its turns.
- `process`, `dispatch`: The pipe, and the task for each message.
- `http_requests`, `tool_calls`, `held`: What those tasks do.
- `folder`, `changes`, `differences`, `janitor`: The copy, what each call does to it, and its end.
"""
