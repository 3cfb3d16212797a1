"""What drives the engine: an event loop, the agent's tasks and threads, and the user's commands.

Read it in this order:

- `adapter`, `invocation`: What an agent's loop has to provide, and how it calls the gate.
- `waiting`: The gate on an event loop, with the times for which it waits.
- `execute`, `running`: A released call's plan is carried out, and its body can be stopped.
- `stopwatch`, `overrides`: A body's time limit, and what a fork changes in a model call.
- `probes`: Asking a pending call's model variations of its request.
- `commands`, `session`, `turns`: The user's commands move one run, turn by turn.
- `catch_up`: A new run is brought to a point of an earlier one.
- `position`: Which invocation, and which thread or task of it, the running code belongs to.
- `portal`, `loop`, `threads`: The one way in from another thread, the loop, and sync functions.
"""
