"""The core of a simulator: synchronous code with no I/O, which `runtime` drives.

Read it in this order:

- `targets`: What adapters and users see of a call.
- `call`: The engine's record of a call, and its states.
- `gate`: Calls arrive, wait and leave, and the gate says when the run has paused.
- `arrivals`: A call gets its step, and its match in a playback.
- `failures`: A model's failure is recognised when it comes back out of the agent's code.
- `resolve`: The one place that decides who answers a call.
- `writer`, `logbook`: What became of a call goes into the log.
- `releaser`: Releases calls as they arrive, for `run` and for a fork.
- `playback/`: Answers calls from a log, for forks, rewinds, resumes and replays.
"""
