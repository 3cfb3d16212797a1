"""What runs in a script's process. It needs only the standard library of Python 3.10.

`main` puts the `hooks` in place and runs the script. They give what they catch to a `PipedRun`,
which asks the simulator over a `pipe`. Nothing is decided here: `adapters.script` is the other end.

A message is JSON data with its kind under `do`, and may have bytes under `body`. One that begins an
exchange has an `id`, and the rest of that exchange has it under `of`.

| From the script | The simulator's answers |
|---|---|
| `watched`: is this request to be held or logged? | `answer` |
| `request` | `response`, and `pieces` for each `read`; or `raise` |
| `tool` | `run`, to which comes `ran`; then `result` or `raise`. Or `pass` |
| `input`, `effect`, `give_up` | `answer` or `raise` |
| `print`, `started`, `warn`, `crashed`, `ended` | None |

| From the simulator | The script's answers |
|---|---|
| `start`, which is the first | None |
| `transmit`: really send a request | `pieces`, of which the first has the head |
| `find`: hold the tools that a request declares | `answer` |
"""
